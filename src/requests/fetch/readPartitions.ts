/** One pass over the partitions of a Fetch, in order, within the limits of each and of the whole. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { abortsAmong, undisturbed } from "../../log/aborts.ts"
import type { Abort } from "../../log/state/TransactionIndex.ts"
import { mapping } from "../../runtime/Steps.ts"
import { inTurns, SLICE_COST, spend } from "../../runtime/turns.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { byteLengthOf, type Slice } from "../../schema/Slice.ts"
import { ErrorCode, type Refusal, refusal } from "../../schema/wire/ErrorCode.ts"
import { type Rights, UNRESTRICTED } from "../../security/state/Rights.ts"
import type { Traits } from "../../services/Cluster.ts"
import type { ReadRange } from "../../services/LogStore.ts"
import type { StorageError } from "../../services/StorageError.ts"
import type { Ledger, Partition, Topics } from "../../services/Topics.ts"
import { isRefusal, openTogether } from "../partitions.ts"
import type { Wanted } from "./Interest.ts"

/** A read is cut short where more than this many aborts would end in it. */
export const ABORTS_PER_READ_MAX = 1000
/** Where the index no longer reaches, the aborts are found by reading, so a read is this long at most. */
const UNINDEXED_BYTES_MAX = 1024 * 1024

interface CommittedRead {
  readonly slices: ReadonlyArray<Slice>
  readonly aborts: ReadonlyArray<Abort>
}

const readUnindexed = Effect.fnUntraced(
  function*(ledger: Ledger, { bytesMax, from, upTo, wholeFirstBatch }: ReadRange) {
    const read = yield* ledger.log.readBatches(from, Math.min(bytesMax, UNINDEXED_BYTES_MAX))
    const slices = read.filter((batch) =>
      BatchHeader.baseOffset(batch) < upTo && (wholeFirstBatch || batch.length <= bytesMax)
    )
    return { slices, aborts: yield* abortsAmong(ledger, slices) }
  }
)

/** A read under `read_committed`: it ends at the last stable offset, and names the aborts for the consumer to drop. */
const readCommitted = (
  ledger: Ledger,
  range: ReadRange
): Effect.Effect<CommittedRead, StorageError, Scope.Scope> =>
  undisturbed(
    ledger.log,
    Effect.suspend((): Effect.Effect<CommittedRead, StorageError, Scope.Scope> => {
      const { transactions } = ledger.producers
      if (range.from < transactions.completeFrom) return readUnindexed(ledger, range)
      transactions.prune(ledger.log)
      // A read yields bytes and does not say where they end, so the range for which aborts are listed is settled first.
      const upTo = Math.min(range.upTo, transactions.endOfAborts(range.from, ABORTS_PER_READ_MAX))
      const aborts = transactions.abortsIn(range.from, upTo)
      return Effect.map(ledger.log.read({ ...range, upTo }), (slices) => ({
        slices,
        aborts: slices.length === 0 ? [] : aborts
      }))
    })
  )

export type Resolve = (wanted: Wanted) => Partition | Refusal

/** What holds for every partition of one Fetch. */
export interface Reader {
  readonly resolve: Resolve
  readonly isCommittedOnly: boolean
  readonly traits: Traits
}

export interface Read extends CommittedRead {
  readonly wanted: Wanted
  readonly partition: Partition
  readonly ledger: Ledger
  readonly highWatermark: number
  readonly stableOffset: number
}

export interface Unread {
  readonly wanted: Wanted
  readonly errorCode: ErrorCode
}

export interface Pass {
  readonly results: ReadonlyArray<Read | Unread>
  readonly bytes: number
}

const LOOK_COST = 1
const READ_COST = 20

const DENIED = refusal(ErrorCode.TopicAuthorizationFailed)
const NOTHING: ReadonlyArray<never> = []

/** A partition that does not exist, or may not be read, gives no reason to cut the wait for the others short. Any other failure does. */
export const isUnknown = ({ errorCode }: Unread): boolean =>
  errorCode === ErrorCode.UnknownTopicOrPartition || errorCode === ErrorCode.UnknownTopicId
  || errorCode === ErrorCode.TopicAuthorizationFailed

/** Where a consumer's view of the partition ends. */
export const readableEnd = (ledger: Ledger, isCommittedOnly: boolean): number =>
  isCommittedOnly ? ledger.stableOffset : ledger.log.highWatermark

/** Whether the partition has changed for its readers since the read. */
export const isOutdated = ({ highWatermark, ledger, partition, stableOffset }: Read): boolean =>
  ledger.log.highWatermark !== highWatermark || ledger.stableOffset !== stableOffset || partition.topic.isDeleted

const emptyRead = (wanted: Wanted, partition: Partition, ledger: Ledger): Read => ({
  wanted,
  partition,
  ledger,
  highWatermark: ledger.log.highWatermark,
  stableOffset: ledger.stableOffset,
  slices: NOTHING,
  aborts: NOTHING
})

const fill = (
  read: Read,
  { isCommittedOnly }: Reader,
  bytesMax: number,
  wholeFirstBatch: boolean
): Effect.Effect<Read, Refusal, Scope.Scope> => {
  const { ledger, partition, wanted: { fetchOffset: from } } = read
  const { log } = ledger
  if (from < log.startOffset || from > log.endOffset) return Effect.fail(refusal(ErrorCode.OffsetOutOfRange))
  const range = { from, upTo: isCommittedOnly ? read.stableOffset : read.highWatermark, bytesMax, wholeFirstBatch }
  return Effect.catch(
    isCommittedOnly
      ? Effect.map(readCommitted(ledger, range), (found) => ({ ...read, ...found }))
      : Effect.map(log.read(range), (slices) => ({ ...read, slices })),
    partition.refuse
  )
}

/** Most partitions of most fetches have nothing new, and that takes no Effect to find out. */
const withoutReading = (wanted: Wanted, partition: Partition, { isCommittedOnly }: Reader): Read | undefined => {
  const ledger = partition.openedLedger
  return ledger?.log.isServing && readableEnd(ledger, isCommittedOnly) === wanted.fetchOffset
    ? emptyRead(wanted, partition, ledger)
    : undefined
}

export const readPartitions: (
  partitions: ReadonlyArray<Wanted>,
  reader: Reader,
  bytesMax: number
) => Effect.Effect<Pass, never, Scope.Scope> = Effect.fnUntraced(function*(partitions, reader, bytesMax) {
  const { opensAtOnceMax, readsAtOnceMax } = reader.traits
  const results: Array<Read | Unread> = []
  let bytes = 0
  /** Reads that have yet to be made, which together cannot pass the limit. */
  let reads: Array<Effect.Effect<unknown, never, Scope.Scope>> = []
  let promisedBytes = 0
  const makeReads = (): Effect.Effect<unknown, never, Scope.Scope> => {
    const due = reads
    reads = []
    promisedBytes = 0
    return due.length === 1 ? due[0] : Effect.all(due, { concurrency: readsAtOnceMax, discard: true })
  }

  let hasOpened = false
  let cost = 0
  for (const wanted of partitions) {
    if ((cost += LOOK_COST) >= SLICE_COST) {
      yield* spend(cost)
      cost = 0
    }
    const at = results.length
    const partition = reader.resolve(wanted)
    if (!hasOpened && !isRefusal(partition) && partition.openedLedger === undefined) {
      hasOpened = true
      yield* openTogether(yield* inTurns(mapping(partitions, reader.resolve)), opensAtOnceMax)
    }
    const known = isRefusal(partition)
      ? { wanted, errorCode: partition.errorCode }
      : withoutReading(wanted, partition, reader)
    results.push(known ?? { wanted, errorCode: ErrorCode.None })
    if (known !== undefined || isRefusal(partition)) continue

    if (reads.length > 0 && promisedBytes + wanted.bytesMax > bytesMax - bytes) yield* makeReads()
    // The first batch goes out whole, whatever the limits, or a consumer could never get past a large one.
    const isFirst = bytes === 0
    const room = Math.max(0, Math.min(wanted.bytesMax, bytesMax - bytes))
    promisedBytes += room
    cost += READ_COST
    reads.push(Effect.match(
      Effect.flatMap(partition.ledger, (ledger) => fill(emptyRead(wanted, partition, ledger), reader, room, isFirst)),
      {
        onFailure: ({ errorCode }) => results[at] = { wanted, errorCode },
        onSuccess: (read) => bytes += byteLengthOf((results[at] = read).slices)
      }
    ))
    if (isFirst || reads.length >= readsAtOnceMax) yield* makeReads()
  }
  if (reads.length > 0) yield* makeReads()
  return { results, bytes }
})

/** Fetch asks at each read, rather than once in a guard: a session or a long poll outlasts a change of the ACLs. */
export const readable = (rights: Rights, topics: Topics["Service"], resolve: Resolve): Resolve =>
  rights === UNRESTRICTED ? resolve : (wanted) => {
    const name = topics.byId.get(wanted.topicId)?.name ?? wanted.topic
    // With no name, it is an id that no topic has.
    return name === "" || rights.may("Read", "Topic", name) ? resolve(wanted) : DENIED
  }
