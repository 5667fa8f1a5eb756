/** What retention and compaction need to know of a log in order to plan, whichever store holds it. */

/** A run of batches that retention and compaction treat as one. */
export interface SegmentSummary {
  readonly baseOffset: number
  /** The next segment's base offset, or the log's end. */
  readonly endOffset: number
  readonly sizeBytes: number
  /** The time of its first batch, and the latest time in it. Where records carry none, when they were written. */
  readonly firstTimeMs: number
  readonly lastTimeMs: number
}

/** What the last compaction left behind. */
export interface Cleaned {
  /** No key occurs twice before this offset. */
  readonly upTo: number
  /** When the first of the tombstones that it kept may go. */
  readonly tombstonesDueMs?: number
}
