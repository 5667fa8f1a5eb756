/** Finds batches in a log's list of segments, and gathers the bytes of a read. These functions throw a StorageError. */
import type { Slice } from "../schema/Slice.ts"
import type { ReadRange } from "../services/LogStore.ts"
import type { BatchPlace, Segment } from "./Segment.ts"
import { lastWhere } from "./state/IndexTable.ts"

/** Each segment in a read may lease a descriptor. */
const READ_SEGMENTS_MAX = 16
/** With no descriptor to spare, a read is a copy, and this long at most. */
const COPY_BYTES_MAX = 2 ** 20

/** The position in the list of the segment that holds `offset`, or of the first. */
export const indexOf = (segments: ReadonlyArray<Segment>, offset: number): number =>
  Math.max(0, lastWhere(segments.length, (index) => segments[index].baseOffset <= offset))

/** The first batch that `find` yields, from the segment that holds `from` on. */
export const locate = (
  segments: ReadonlyArray<Segment>,
  from: number,
  find: (segment: Segment) => BatchPlace | undefined = (segment) => segment.find(from)
): { readonly index: number; readonly batch: BatchPlace } | undefined => {
  for (let index = indexOf(segments, from); index < segments.length; index++) {
    const batch = find(segments[index])
    if (batch !== undefined) return { index, batch }
  }
  return undefined
}

/** Whatever must be undone once the slices are sent is added to `releases`, even if it throws. */
export const slicesOf = (
  segments: ReadonlyArray<Segment>,
  { bytesMax, from, upTo, wholeFirstBatch }: ReadRange,
  releases: Array<() => void>
): Array<Slice> => {
  const first = from < upTo ? locate(segments, from) : undefined
  if (first === undefined || first.batch.baseOffset >= upTo) return []
  if (first.batch.sizeBytes > bytesMax && !wholeFirstBatch) return []

  const slices: Array<Slice> = []
  let room = Math.max(bytesMax, first.batch.sizeBytes)
  let position = first.batch.position
  for (const segment of segments.slice(first.index, first.index + READ_SEGMENTS_MAX)) {
    if (room === 0 || segment.baseOffset >= upTo) break
    if (!segment.bytes.canLend) room = Math.min(room, Math.max(COPY_BYTES_MAX, first.batch.sizeBytes))
    const length = Math.min(room, (segment.find(upTo)?.position ?? segment.sizeBytes) - position)
    if (length > 0) slices.push(...segment.bytes.slices(position, length, releases))
    room -= length
    position = 0
  }
  return slices
}
