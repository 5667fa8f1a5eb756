/**
 * The transactional ids of one partition of `__transaction_state`. It does no I/O and reads no clock: its owner sets
 * the time, runs decisions, stores the records that they made, and only then answers and writes markers.
 */
import type { DescribeTransactions, ListTransactions } from "../../schema/messages/transactions.ts"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"
import { State, type Transaction, type TransactionRecord } from "../../schema/TransactionRecord.ts"
import type { ResponseOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

/** Characters in a transactional id. */
export const ID_LENGTH_MAX = 1024
/** The partitions of all unfinished transactions together. */
export const ENLISTED_PARTITIONS_MAX = 1_000_000

/** Ids expire by the date, which may be set anew while a deadline runs on. Kafka looks as often. */
export const SWEEP_GAP_MS_MAX = 3_600_000
const RECORD_COST = 10

/** What a shard is told of the rest of the broker, as it is now. */
export interface World {
  readonly settings: BrokerSettings
  /** Every loaded shard, since limits hold for all of them together. */
  readonly shards: ReadonlySet<TransactionShard>
}

export interface Change {
  readonly record: TransactionRecord
  readonly undo: TransactionRecord
}

/** Its outcome is settled, and its partitions have yet to be told. */
export const isDecided = ({ state }: Transaction): boolean =>
  state === State.PrepareCommit || state === State.PrepareAbort

export const isUnfinished = (transaction: Transaction): boolean =>
  transaction.state === State.Ongoing || isDecided(transaction)

const partitionCountOf = (transaction: Transaction | null): number =>
  transaction?.topics.reduce((sum, { partitions }) => sum + partitions.length, 0) ?? 0

export class TransactionShard {
  readonly world: World
  readonly transactions: Map<string, Transaction> = new Map()
  /** For deadlines. It never steps back. */
  now = 0
  /** For what is stored: the time since 1970. */
  timestamp = 0
  /** When each open transaction times out. */
  readonly deadlines: Map<string, number> = new Map()
  /** No deadline is earlier. */
  firstDeadline = Infinity
  /** When next to look for ids that have expired. */
  sweepAt = Infinity
  /** Nothing is done unasked before then, since the log has just refused a write. */
  restsUntil = -Infinity
  partitionCount = 0
  /** What its decisions have cost so far, in the units of `Steps`. */
  cost = 0
  /** The ids whose transactions have timed out, until their owner has logged them. */
  readonly timedOut: Array<string> = []
  #changes: Array<Change> = []
  readonly #newlyDecided = new Set<string>()

  constructor(world: World) {
    this.world = world
  }

  /** The one way that a record takes effect: live, after a restart, and to take back a write that failed. */
  apply({ id, value }: TransactionRecord): TransactionRecord {
    const displaced = this.transactions.get(id) ?? null
    this.partitionCount += partitionCountOf(value) - partitionCountOf(displaced)
    this.cost += RECORD_COST + (value?.topics.length ?? 0)
    if (value === null) this.transactions.delete(id)
    else this.transactions.set(id, value)

    // A load may skip the records between one open transaction and the next.
    if (value?.state !== State.Ongoing) this.deadlines.delete(id)
    else if (!this.deadlines.has(id) || displaced?.startedAtMs !== value.startedAtMs) {
      const deadline = this.now + value.timeoutMs - Math.max(0, this.timestamp - value.startedAtMs)
      this.deadlines.set(id, deadline)
      this.firstDeadline = Math.min(this.firstDeadline, deadline)
    }
    if (value !== null && isDecided(value)) this.#newlyDecided.add(id)
    else this.#newlyDecided.delete(id)
    if (value !== null) {
      const idleMs = this.timestamp - value.updatedAtMs
      const leftMs = this.world.settings["transactional.id.expiration.ms"] - idleMs
      this.sweepAt = Math.min(this.sweepAt, this.now + Math.min(leftMs, SWEEP_GAP_MS_MAX))
    }
    return { id, value: displaced }
  }

  /** Applies a new state, and keeps it to be stored. */
  record(id: string, value: Omit<Transaction, "updatedAtMs"> | null): void {
    const record = { id, value: value && { ...value, updatedAtMs: this.timestamp } }
    this.#changes.push({ record, undo: this.apply(record) })
  }

  get hasChanges(): boolean {
    return this.#changes.length > 0
  }

  takeChanges(): ReadonlyArray<Change> {
    return this.#changes.splice(0)
  }

  /** Those that have come to need markers. Ask only when every change is stored or taken back. */
  takeDecided(): ReadonlyArray<readonly [string, Transaction]> {
    const decided = Array.from(this.#newlyDecided, (id) => [id, this.transactions.get(id)!] as const)
    this.#newlyDecided.clear()
    return decided
  }

  /** A count over the whole broker. */
  total(countOf: (shard: TransactionShard) => number): number {
    let total = 0
    for (const shard of this.world.shards) total += countOf(shard)
    return total
  }
}

type Description = ResponseOf<typeof DescribeTransactions>["transactions"][number]
type Listing = NonNullable<ResponseOf<typeof ListTransactions>["transactions"]>[number]

/** An empty set, or a negative age, lets all through. */
interface Filter {
  readonly states: ReadonlySet<string>
  readonly producerIds: ReadonlySet<number>
  readonly olderThanMs: number
}

const STATE_NAMES = Object.keys(State)

/** Kafka has two more, which no transaction is ever seen in. */
export const isStateName = (name: string): boolean => [...STATE_NAMES, "Dead", "PrepareEpochFence"].includes(name)

/** For DescribeTransactions. */
export const describe = (shard: TransactionShard, transactionalId: string): Description => {
  const known = shard.transactions.get(transactionalId)
  if (known !== undefined) return { ...known, transactionalId, state: STATE_NAMES[known.state] }
  return {
    transactionalId,
    errorCode: transactionalId === "" ? ErrorCode.InvalidRequest : ErrorCode.TransactionalIdNotFound
  }
}

/** For ListTransactions. */
export const listed = (shard: TransactionShard, { olderThanMs, producerIds, states }: Filter): Array<Listing> =>
  [...shard.transactions].flatMap(([transactionalId, { producerId, startedAtMs, state }]) => {
    const isWanted = (states.size === 0 || states.has(STATE_NAMES[state]))
      && (producerIds.size === 0 || producerIds.has(producerId))
      && (olderThanMs < 0 || shard.timestamp - startedAtMs > olderThanMs)
    return isWanted ? [{ transactionalId, producerId, state: STATE_NAMES[state] }] : []
  })
