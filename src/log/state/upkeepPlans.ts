/** Decides when a log is compacted, which of its segments are rewritten together, and what retention deletes. */
import type { TopicSettings } from "../../schema/settings/TopicSettings.ts"
import type { Cleaned, SegmentSummary } from "../../schema/storage/SegmentSummary.ts"
import { SEGMENT_SPAN_MAX } from "./LogState.ts"

export interface CompactedLog {
  readonly segments: ReadonlyArray<SegmentSummary>
  readonly startOffset: number
  /** Nothing past it is compacted: a record that may yet be aborted must not supersede another. */
  readonly stableOffset: number
  readonly cleaned: Cleaned
}

export interface OffsetRange {
  readonly from: number
  readonly upTo: number
}

type CompactionPlan =
  /** The active segment holds a record that has waited `max.compaction.lag.ms`. */
  | { readonly _tag: "Roll" }
  /** Keys in `dirty` supersede earlier ones. It is empty if only tombstones are due. */
  | { readonly _tag: "Compact"; readonly dirty: OffsetRange }
  /** Nothing is to be done before then, unless something is appended. */
  | { readonly _tag: "Wait"; readonly dueAtMs: number }

const sizeOf = (segments: ReadonlyArray<SegmentSummary>): number =>
  segments.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0)

export const planCompaction = (log: CompactedLog, settings: TopicSettings, nowMs: number): CompactionPlan => {
  const active = log.segments[log.segments.length - 1]
  const overdueAtMs = (segment: SegmentSummary | undefined) =>
    segment === undefined || segment.sizeBytes === 0
      ? Infinity
      : segment.firstTimeMs + settings["max.compaction.lag.ms"]
  if (overdueAtMs(active) <= nowMs) return { _tag: "Roll" }

  const from = Math.max(log.cleaned.upTo, log.startOffset)
  const closed = log.segments.slice(0, -1).filter(({ endOffset }) => endOffset <= log.stableOffset)
  const unclean = closed.filter(({ endOffset }) => endOffset > from)
  const minLagMs = settings["min.compaction.lag.ms"]
  const firstYoung = unclean.find(({ lastTimeMs }) => minLagMs > 0 && lastTimeMs + minLagMs > nowMs)
  const dirty = firstYoung === undefined ? unclean : unclean.slice(0, unclean.indexOf(firstYoung))

  const dirtyRatio = sizeOf(dirty) / (sizeOf(dirty) + sizeOf(closed) - sizeOf(unclean))
  const forcedAtMs = Math.min(
    overdueAtMs(dirty.find(({ sizeBytes }) => sizeBytes > 0)),
    log.cleaned.tombstonesDueMs ?? Infinity
  )
  if (dirtyRatio > settings["min.cleanable.dirty.ratio"] || forcedAtMs <= nowMs) {
    return { _tag: "Compact", dirty: { from, upTo: dirty.at(-1)?.endOffset ?? from } }
  }
  const ripeAtMs = firstYoung === undefined ? Infinity : firstYoung.lastTimeMs + minLagMs
  return { _tag: "Wait", dueAtMs: Math.min(forcedAtMs, ripeAtMs, overdueAtMs(active)) }
}

/** One commit replaces a whole group. */
const GROUP_SEGMENTS_MAX = 1000

/** The closed segments that start before `upTo`, in runs that fit one segment even if nothing is dropped. */
export const groupSegments = (
  segments: ReadonlyArray<SegmentSummary>,
  upTo: number,
  segmentBytes: number
): Array<OffsetRange> => {
  const groups: Array<{ from: number; upTo: number; sizeBytes: number; count: number }> = []
  for (const { baseOffset, endOffset, sizeBytes } of segments.slice(0, -1)) {
    if (baseOffset >= upTo) break
    const last = groups.at(-1)
    const hasRoom = last !== undefined && last.count < GROUP_SEGMENTS_MAX && last.sizeBytes + sizeBytes <= segmentBytes
    if (hasRoom && endOffset - last.from <= SEGMENT_SPAN_MAX) {
      last.count++
      last.upTo = endOffset
      last.sizeBytes += sizeBytes
    } else groups.push({ from: baseOffset, upTo: endOffset, sizeBytes, count: 1 })
  }
  return groups
}

interface RetentionPlan {
  /** Where the log should start, or 0 if nothing is to go. */
  readonly deleteBefore: number
  /** When more will have expired, if nothing is appended. */
  readonly dueAtMs: number
}

const limit = (value: number): number => value < 0 ? Infinity : value

/** As in Kafka, retention takes whole segments from the front, the active one included. */
export const planRetention = (
  log: { readonly segments: ReadonlyArray<SegmentSummary>; readonly stableOffset: number },
  settings: TopicSettings,
  nowMs: number
): RetentionPlan => {
  let excessBytes = log.segments.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0) - limit(settings["retention.bytes"])
  let deleteBefore = 0
  for (const { endOffset, lastTimeMs, sizeBytes } of log.segments) {
    // An open transaction keeps its records, or it could commit with some of them gone.
    if (endOffset > log.stableOffset) break
    // One that compaction emptied has no age, and goes with the next. Alone, it would put its readers out of range.
    if (sizeBytes === 0) continue
    const expiresAtMs = lastTimeMs + limit(settings["retention.ms"]) + 1
    if (nowMs < expiresAtMs && excessBytes < sizeBytes) return { deleteBefore, dueAtMs: expiresAtMs }
    excessBytes -= sizeBytes
    deleteBefore = endOffset
  }
  return { deleteBefore, dueAtMs: Infinity }
}
