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

/** A partition that does not exist gives no reason to cut the wait for the others short. Any other failure does. */
export const isUnknown = ({ errorCode }: Unread): boolean =>
  errorCode === ErrorCode.UnknownTopicOrPartition || errorCode === ErrorCode.UnknownTopicId

const readOne = Effect.fnUntraced(
  function*(wanted: Wanted, resolve: Resolve, bytesMax: number, wholeFirstBatch: boolean) {
    const partition = resolve(wanted)
    if (isRefusal(partition)) return yield* Effect.fail(partition)
    const log = yield* partition.log
    const from = wanted.fetchOffset
    if (from < log.startOffset || from > log.endOffset) return yield* Effect.fail(refusal(ErrorCode.OffsetOutOfRange))
    const { highWatermark } = log
    const slices = yield* Effect.catch(
      log.read({ from, upTo: highWatermark, bytesMax, wholeFirstBatch }),
      partition.refuse
    )
    return { wanted, partition, log, highWatermark, slices }
  }
)

export const readPartitions: (
  partitions: Iterable<Wanted>,
  resolve: Resolve,
  bytesMax: number
) => Effect.Effect<Pass, never, Scope.Scope> = Effect.fnUntraced(function*(partitions, resolve, bytesMax) {
  const results: Array<Read | Unread> = []
  let bytes = 0
  for (const wanted of partitions) {
    // The first batch goes out whole, whatever the limits, or a consumer could never get past a large one.
    const room = Math.max(0, Math.min(wanted.bytesMax, bytesMax - bytes))
    const outcome = yield* Effect.result(readOne(wanted, resolve, room, bytes === 0))
    if (outcome._tag === "Success") bytes += byteLengthOf(outcome.success.slices)
    results.push(outcome._tag === "Success" ? outcome.success : { wanted, errorCode: outcome.failure.errorCode })
  }
  return { results, bytes }
})
