/** One pass over the partitions of a Fetch, in order, within the limits of each and of the whole. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { byteLengthOf, type Slice } from "../../schema/Slice.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { PartitionLog } from "../../services/log/LogStore.ts"
import type { Partition } from "../../services/log/Topics.ts"
import { isRefusal } from "../findPartition.ts"
import type { Wanted } from "./Interest.ts"

export type Resolve = (wanted: Wanted) => Partition | Refusal

export interface Read {
  readonly wanted: Wanted
  readonly partition: Partition
  readonly log: PartitionLog
  readonly highWatermark: number
  readonly slices: ReadonlyArray<Slice>
}

export interface Unread {
  readonly wanted: Wanted
  readonly errorCode: ErrorCode
}

export interface Pass {
  readonly results: ReadonlyArray<Read | Unread>
  readonly bytes: number
}

const NO_SLICES: ReadonlyArray<Slice> = []

/** A partition that does not exist gives no reason to cut the wait for the others short. Any other failure does. */
export const isUnknown = ({ errorCode }: Unread): boolean =>
  errorCode === ErrorCode.UnknownTopicOrPartition || errorCode === ErrorCode.UnknownTopicId

const readLog = (
  wanted: Wanted,
  partition: Partition,
  log: PartitionLog,
  bytesMax: number,
  wholeFirstBatch: boolean
): Effect.Effect<Read, Refusal, Scope.Scope> => {
  const from = wanted.fetchOffset
  if (from < log.startOffset || from > log.endOffset) return Effect.fail(refusal(ErrorCode.OffsetOutOfRange))
  const { highWatermark } = log
  return Effect.matchEffect(log.read({ from, upTo: highWatermark, bytesMax, wholeFirstBatch }), {
    onFailure: partition.refuse,
    onSuccess: (slices) => Effect.succeed({ wanted, partition, log, highWatermark, slices })
  })
}

/** Most partitions of most fetches have nothing new, and that takes no Effect to find out. */
const withoutReading = (wanted: Wanted, partition: Partition): Read | undefined => {
  const log = partition.openedLog
  return log?.highWatermark === wanted.fetchOffset && log.isServing
    ? { wanted, partition, log, highWatermark: log.highWatermark, slices: NO_SLICES }
    : undefined
}

export const readPartitions: (
  partitions: Iterable<Wanted>,
  resolve: Resolve,
  bytesMax: number
) => Effect.Effect<Pass, never, Scope.Scope> = Effect.fnUntraced(function*(partitions, resolve, bytesMax) {
  const results: Array<Read | Unread> = []
  let bytes = 0
  for (const wanted of partitions) {
    const partition = resolve(wanted)
    if (isRefusal(partition)) {
      results.push({ wanted, errorCode: partition.errorCode })
      continue
    }
    // The first batch goes out whole, whatever the limits, or a consumer could never get past a large one.
    const isFirst = bytes === 0
    const room = Math.max(0, Math.min(wanted.bytesMax, bytesMax - bytes))
    const result = withoutReading(wanted, partition) ?? (yield* Effect.catch(
      Effect.flatMap(partition.log, (log) => readLog(wanted, partition, log, room, isFirst)),
      ({ errorCode }) => Effect.succeed({ wanted, errorCode })
    ))
    if ("slices" in result) bytes += byteLengthOf(result.slices)
    results.push(result)
  }
  return { results, bytes }
})
