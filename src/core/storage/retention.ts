/** Decides what retention deletes. As in Kafka it takes whole segments from the front, the active one included. */
import type { TopicSettings } from "../../schema/settings/TopicSettings.ts"
import type { SegmentSummary } from "../../schema/storage/SegmentSummary.ts"

export interface RetentionPlan {
  /** Where the log should start, or 0 if nothing is to go. */
  readonly deleteBefore: number
  /** When more will have expired, if nothing is appended. */
  readonly dueAtMs: number
}

const limit = (value: number): number => value < 0 ? Infinity : value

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
