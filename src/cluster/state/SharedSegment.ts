/** A segment in a cluster is only a summary, under an id that its extents name. */
import { lastWhere } from "../../log/state/IndexTable.ts"
import type { SegmentRow, StoredSummary } from "../../schema/clusterRows.ts"
import * as Header from "../../schema/records/BatchHeader.ts"
import type { TopicSettings } from "../../schema/settings/TopicSettings.ts"

export type SharedSegment = { readonly id: string } & { -readonly [Key in keyof StoredSummary]: StoredSummary[Key] }

export const emptySegment = (id: string, baseOffset: number): SharedSegment => ({
  id,
  baseOffset,
  endOffset: baseOffset,
  sizeBytes: 0,
  maxTimestamp: Header.NO_TIMESTAMP,
  firstTimeMs: 0,
  lastTimeMs: 0
})

/** The segment as it is now, untouched by later appends. */
export const rowOf = ({ id, ...summary }: SharedSegment): SegmentRow => ({ id, summary })

export const timeOf = (batch: Uint8Array, writtenAtMs: number): number =>
  Header.maxTimestamp(batch) >= 0 ? Header.maxTimestamp(batch) : writtenAtMs

export const extend = (segment: SharedSegment, batch: Uint8Array, timeMs: number): void => {
  if (segment.sizeBytes === 0) segment.firstTimeMs = timeMs
  segment.maxTimestamp = Math.max(segment.maxTimestamp, Header.maxTimestamp(batch))
  segment.lastTimeMs = segment.maxTimestamp >= 0 ? segment.maxTimestamp : timeMs
  segment.sizeBytes += batch.length
  segment.endOffset = Header.lastOffset(batch) + 1
}

export const isFull = (segment: SharedSegment, batch: Uint8Array, timeMs: number, settings: TopicSettings): boolean =>
  segment.sizeBytes + batch.length > settings["segment.bytes"] || timeMs - segment.firstTimeMs > settings["segment.ms"]

/** The position in the list of the segment that holds `offset`, or of the first. */
export const indexOf = (segments: ReadonlyArray<SharedSegment>, offset: number): number =>
  Math.max(0, lastWhere(segments.length, (index) => segments[index].baseOffset <= offset))
