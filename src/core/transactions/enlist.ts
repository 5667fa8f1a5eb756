/** Which partitions a transaction has. Only they get its markers, so a batch may go to no other. */
import { State, type Transaction } from "../../schema/transactions/TransactionRecord.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { type Claim, CONCURRENT, FENCED, isCurrent, lookUp } from "./identity.ts"
import { ENLISTED_PARTITIONS_MAX, isDecided, type TransactionShard } from "./TransactionShard.ts"

export interface EnlistRequest extends Claim {
  /** Asks whether they are in the transaction already, and adds none. */
  readonly verifyOnly: boolean
  readonly topics: Transaction["topics"]
}

/** What a request came to for one of its partitions. Undefined if that is in the transaction. */
export type Verdicts = (topic: string, partition: number) => Refusal | undefined

const NOT_ADDED = refusal(ErrorCode.TransactionAbortable, "The partition was not added to the transaction")
const TOO_MANY = refusal(
  ErrorCode.PolicyViolation,
  `Unfinished transactions may hold ${ENLISTED_PARTITIONS_MAX} partitions in all`
)

export const enlist = (shard: TransactionShard, request: EnlistRequest): Verdicts => {
  const known = lookUp(shard, request)
  if ("errorCode" in known) return () => known
  if (!isCurrent(known, request)) return () => FENCED
  if (isDecided(known)) return () => CONCURRENT

  const members = new Map(known.topics.map(({ name, partitions }) => [name, new Set(partitions)]))
  if (request.verifyOnly) return (topic, partition) => members.get(topic)?.has(partition) ? undefined : NOT_ADDED

  let addedCount = 0
  for (const { name, partitions } of request.topics) {
    const ofTopic = members.get(name) ?? new Set()
    addedCount -= ofTopic.size
    for (const partition of partitions) ofTopic.add(partition)
    addedCount += ofTopic.size
    if (ofTopic.size > 0) members.set(name, ofTopic)
  }
  const isOngoing = known.state === State.Ongoing
  if (isOngoing && addedCount === 0) return () => undefined
  if (shard.total(({ partitionCount }) => partitionCount) + addedCount > ENLISTED_PARTITIONS_MAX) return () => TOO_MANY
  shard.record(request.transactionalId, {
    ...known,
    state: State.Ongoing,
    startedAtMs: isOngoing ? known.startedAtMs : shard.timestamp,
    topics: Array.from(members, ([name, partitions]) => ({ name, partitions: [...partitions] }))
  })
  return () => undefined
}
