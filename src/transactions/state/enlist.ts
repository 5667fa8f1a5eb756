/** Which partitions a transaction has. Only they get its markers, so a batch may go to no other. */
import { State, type Transaction } from "../../schema/TransactionRecord.ts"
import { ErrorCode, type Refusal, refusal } from "../../schema/wire/ErrorCode.ts"
import { type Claim, CONCURRENT, FENCED, isCurrent, lookUp } from "./identity.ts"
import { ENLISTED_PARTITIONS_MAX, isDecided, type TransactionShard } from "./TransactionShard.ts"

export interface EnlistRequest extends Claim {
  /** Asks whether they are in the transaction already, and adds none. */
  readonly verifyOnly: boolean
  /** Each topic and partition once. */
  readonly topics: Transaction["topics"]
}

/** Yields the refusal of a partition that is not in the transaction. */
export type Verdicts = (topic: string, partition: number) => Refusal | undefined

const NOT_ADDED = refusal(ErrorCode.TransactionAbortable, "The partition was not added to the transaction")
const TOO_MANY = refusal(
  ErrorCode.PolicyViolation,
  `Unfinished transactions may hold ${ENLISTED_PARTITIONS_MAX} partitions in all`
)

type Members = ReadonlyMap<string, ReadonlySet<number>>

/** A transaction is asked about once for each of its partitions, and its list is replaced rather than changed. */
const indexes = new WeakMap<Transaction["topics"], Members>()

const membersOf = ({ topics }: Transaction): Members => {
  if (!indexes.has(topics)) {
    indexes.set(topics, new Map(topics.map(({ name, partitions }) => [name, new Set(partitions)])))
  }
  return indexes.get(topics)!
}

export const enlist = (shard: TransactionShard, request: EnlistRequest): Verdicts | Refusal => {
  const known = lookUp(shard, request)
  if ("errorCode" in known) return known
  if (!isCurrent(known, request)) return FENCED
  if (isDecided(known)) return CONCURRENT
  const members = membersOf(known)
  const isMember = (topic: string, partition: number): boolean => members.get(topic)?.has(partition) === true
  if (request.verifyOnly) return (topic, partition) => isMember(topic, partition) ? undefined : NOT_ADDED

  const added = request.topics
    .map(({ name, partitions }) => ({ name, partitions: partitions.filter((each) => !isMember(name, each)) }))
    .filter(({ partitions }) => partitions.length > 0)
  const isOngoing = known.state === State.Ongoing
  if (isOngoing && added.length === 0) return () => undefined
  const addedCount = added.reduce((sum, { partitions }) => sum + partitions.length, 0)
  if (shard.total(({ partitionCount }) => partitionCount) + addedCount > ENLISTED_PARTITIONS_MAX) return TOO_MANY

  const topics = new Map(known.topics.map(({ name, partitions }) => [name, partitions]))
  for (const { name, partitions } of added) topics.set(name, [...topics.get(name) ?? [], ...partitions])
  shard.record(request.transactionalId, {
    ...known,
    state: State.Ongoing,
    startedAtMs: isOngoing ? known.startedAtMs : shard.timestamp,
    topics: Array.from(topics, ([name, partitions]) => ({ name, partitions }))
  })
  return () => undefined
}
