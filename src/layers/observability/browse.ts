/** One page of the message browser. It reads as a consumer would, up to the high watermark. */
import * as Effect from "effect/Effect"
import { EXPANDED_BYTES_MAX, openBatch } from "../../core/observability/excerpt.ts"
import type { Entry, RecordPage } from "../../schema/observability/views.ts"
import { baseOffset } from "../../schema/records/BatchHeader.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { Partition } from "../../services/log/Topics.ts"

export const PAGE_RECORDS_MAX = 100
const READ_STEP_BYTES = 64 * 1024
/** Compaction can leave a long run of batches with no records. */
const READ_STEPS_MAX = 128

export const browse = Effect.fnUntraced(function*(
  partition: Partition,
  from: number,
  count: number
): Effect.fn.Return<RecordPage, Refusal> {
  if (partition.leader !== undefined && !partition.isLedHere) {
    const message = `Broker ${partition.leader.nodeId} leads this partition, and its console shows the messages`
    return yield* Effect.fail(refusal(ErrorCode.NotLeaderOrFollower, message))
  }
  const log = yield* partition.log
  const entries: Array<Entry> = []
  let nextOffset = Math.min(Math.max(from, log.startOffset), log.highWatermark)
  let expandedBytes = 0
  const wantsMore = (): boolean =>
    entries.length < count && nextOffset < log.highWatermark && expandedBytes < EXPANDED_BYTES_MAX

  for (let step = 0; step < READ_STEPS_MAX && wantsMore(); step++) {
    const read = yield* Effect.result(log.readBatches(nextOffset, READ_STEP_BYTES))
    if (read._tag === "Failure") {
      const resumeOffset = read.failure.resumeOffset ?? (yield* partition.refuse(read.failure))
      entries.push({ offset: nextOffset, lastOffset: resumeOffset - 1, reason: "These records are damaged" })
      nextOffset = resumeOffset
      continue
    }
    for (const batch of read.success) {
      if (!wantsMore() || baseOffset(batch) >= log.highWatermark) break
      const opened = openBatch(batch, nextOffset, count - entries.length)
      entries.push(...opened.entries)
      expandedBytes += opened.expandedBytes
      nextOffset = opened.nextOffset
    }
    yield* Effect.yieldNow
  }
  return { entries, nextOffset }
})
