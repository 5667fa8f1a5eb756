/** One pass over the partitions of a Fetch, in order, within the limits of each and of the whole. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { mapping } from "../../core/Steps.ts"
import { inTurns, SLICE_COST, spend } from "../../fibers/turns.ts"
import { byteLengthOf } from "../../schema/Slice.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { Ledger, Partition } from "../../services/log/Topics.ts"
import { isRefusal } from "../findPartition.ts"
import { openTogether } from "../openTogether.ts"
import type { Wanted } from "./Interest.ts"
import { type CommittedRead, readCommitted } from "./readCommitted.ts"

export type Resolve = (wanted: Wanted) => Partition | Refusal

/** What holds for every partition of one Fetch. */
export interface Reader {
  readonly resolve: Resolve
  readonly isCommittedOnly: boolean
  readonly isShared: boolean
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

/** A cluster's reads that are under way together share their statements. */
const SHARED_READS_AT_ONCE_MAX = 256
const LOOK_COST = 1
const READ_COST = 20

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
  const results: Array<Read | Unread> = []
  let bytes = 0
  /** Reads that have yet to be made, which together cannot pass the limit. */
  let reads: Array<Effect.Effect<unknown, never, Scope.Scope>> = []
  let promisedBytes = 0
  const makeReads = (): Effect.Effect<unknown, never, Scope.Scope> => {
    const due = reads
    reads = []
    promisedBytes = 0
    return due.length === 1 ? due[0] : Effect.all(due, { concurrency: SHARED_READS_AT_ONCE_MAX, discard: true })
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
      yield* openTogether(yield* inTurns(mapping(partitions, reader.resolve)), reader.isShared)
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
    if (isFirst || !reader.isShared || reads.length >= SHARED_READS_AT_ONCE_MAX) yield* makeReads()
  }
  if (reads.length > 0) yield* makeReads()
  return { results, bytes }
})
