/** Collects a log's batches for a read: from storage up to where the tail begins, and then from the tail. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { indexOf, type SharedSegment } from "../../core/cluster/SharedSegment.ts"
import type { Tail } from "../../core/cluster/Tail.ts"
import * as Header from "../../schema/records/BatchHeader.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import type { ReadExtents } from "./extentReader.ts"

/** Once a read has found something, it looks in no more segments than this. */
const SEGMENTS_MAX = 16
const GATHER_BYTES_MAX = 8 * 2 ** 20

export interface Source {
  readonly segments: ReadonlyArray<SharedSegment>
  readonly tail: Tail
  readonly usesObjects: boolean
  readonly readExtents: ReadExtents
  /** Fails if the log is closed. */
  readonly check: Effect.Effect<void, StorageError>
}

export interface Wanted {
  readonly from: number
  readonly upTo: number
  /** It stops at about this much, with at least one batch if there is one. */
  readonly bytesMax: number
  /** Only batches whose largest timestamp reaches this. */
  readonly timestamp?: number
}

export const gather = Effect.fnUntraced(function*(
  { check, readExtents, segments, tail, usesObjects }: Source,
  { bytesMax, from, timestamp, upTo }: Wanted
): Effect.fn.Return<ReadonlyArray<Uint8Array>, StorageError> {
  const batches: Array<Uint8Array> = []
  let room = Math.max(1, Math.min(bytesMax, GATHER_BYTES_MAX))
  let offset = from
  const take = (batch: Uint8Array): void => {
    if (Header.lastOffset(batch) < offset) return
    offset = Header.lastOffset(batch) + 1
    if (Header.baseOffset(batch) >= upTo || Header.maxTimestamp(batch) < (timestamp ?? -Infinity)) return
    batches.push(batch)
    room -= batch.length
  }

  yield* check
  for (let lookups = 0; offset < upTo && room > 0;) {
    offset = Math.max(offset, segments[0].baseOffset)
    if (offset >= tail.from) {
      for (const batch of tail.onward(offset)) {
        if (offset >= upTo || room <= 0) break
        take(batch)
      }
      break
    }
    const segment = segments[indexOf(segments, offset)]
    const storedUpTo = Math.min(segment.endOffset, tail.from)
    if (segment.sizeBytes === 0 || segment.maxTimestamp < (timestamp ?? -Infinity)) {
      offset = storedUpTo
      continue
    }
    const lookup = { segment: segment.id, usesObjects, from: offset, bytesMax: room, timestamp }
    const found = yield* Effect.result(readExtents(lookup))
    yield* check
    // A segment that was dropped meanwhile may have been swept in part.
    if (!segments.includes(segment)) {
      if (batches.length > 0) break
      continue
    }
    if (Result.isFailure(found)) return batches.length > 0 ? batches : yield* found.failure
    if (found.success.length === 0) offset = storedUpTo
    found.success.forEach(take)
    if (batches.length > 0 && (offset < storedUpTo || ++lookups >= SEGMENTS_MAX)) break
  }
  // The last check may have come before this fiber was last put aside, and a closed log's tail is empty.
  yield* check
  return batches
})
