/**
 * One page of the message browser. It reads as a consumer would, up to the high watermark. What it expands of each
 * batch, and what it keeps of each record, is bounded.
 */
import * as Effect from "effect/Effect"
import { isUtf8 } from "node:buffer"
import { ExpandsTooFar } from "../compression/Codec.ts"
import { asBuffer } from "../runtime/bytes.ts"
import * as BatchHeader from "../schema/records/BatchHeader.ts"
import { outcomeOf } from "../schema/records/marker.ts"
import { expandRecords, type LogRecord, recordAt, RecordCursor } from "../schema/records/readRecords.ts"
import type { BrowsedEntry, Excerpt, RecordPage, RecordView } from "../schema/views.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import type { Partition } from "../services/Topics.ts"

export const PAGE_RECORDS_MAX = 100
const READ_STEP_BYTES = 64 * 1024
/** Compaction can leave a long run of batches with no records. */
const READ_STEPS_MAX = 128
/** The browser works on the main thread, where this much takes some tens of milliseconds. */
export const EXPANDED_BYTES_MAX: number = 8 * 2 ** 20
export const VALUE_BYTES_MAX = 4096
/** For keys and headers. */
const SHORT_BYTES_MAX = 256
export const HEADERS_MAX = 16
/** Two bytes can stand for a header, which costs a hundred times that once it is read. */
const HEADERS_BYTES_MAX = 64 * 1024

const excerptOf = (bytes: Uint8Array | null, bytesMax: number): Excerpt | null => {
  if (bytes === null) return null
  const isHex = !isUtf8(bytes)
  const start = asBuffer(bytes.subarray(0, bytesMax))
  // As a stream, it drops a character that the cut has split.
  const text = isHex
    ? start.toString("hex").replace(/..(?=.)/g, "$& ")
    : new TextDecoder("utf-8", { ignoreBOM: true }).decode(start, { stream: true })
  return { text, isHex, sizeBytes: bytes.length, isCut: bytes.length > bytesMax }
}

const viewOf = ({ headers, key, offset, timestamp, value }: LogRecord): RecordView => ({
  offset,
  timestamp,
  key: excerptOf(key, SHORT_BYTES_MAX),
  value: excerptOf(value, VALUE_BYTES_MAX),
  headers: {
    items: headers.slice(0, HEADERS_MAX).map((header) => ({
      key: header.key.slice(0, SHORT_BYTES_MAX),
      value: excerptOf(header.value, SHORT_BYTES_MAX)
    })),
    leftOut: Math.max(0, headers.length - HEADERS_MAX)
  }
})

const expandIfSmall = (batch: Uint8Array): Uint8Array | undefined => {
  try {
    const records = expandRecords(batch, EXPANDED_BYTES_MAX)
    return records.length > EXPANDED_BYTES_MAX ? undefined : records
  } catch (thrown) {
    if (thrown instanceof ExpandsTooFar) return undefined
    throw thrown
  }
}

interface Opened {
  readonly entries: ReadonlyArray<BrowsedEntry>
  readonly expandedBytes: number
  readonly nextOffset: number
}

/** Up to `count` records from offset `from` on. */
const openBatch = (batch: Uint8Array, from: number, count: number): Opened => {
  const [baseOffset, lastOffset] = [BatchHeader.baseOffset(batch), BatchHeader.lastOffset(batch)]
  // Compaction may have left a marker's batch with no record.
  if (BatchHeader.isControl(batch) && BatchHeader.recordCount(batch) > 0) {
    const marker = {
      offset: baseOffset,
      timestamp: BatchHeader.maxTimestamp(batch),
      producerId: BatchHeader.producerId(batch),
      committed: outcomeOf(batch).committed
    }
    return { entries: [marker], expandedBytes: batch.length, nextOffset: lastOffset + 1 }
  }
  const records = expandIfSmall(batch)
  if (records === undefined) {
    const gap = { offset: Math.max(from, baseOffset), lastOffset, reason: "This batch is too large to show here" }
    return { entries: [gap], expandedBytes: EXPANDED_BYTES_MAX, nextOffset: lastOffset + 1 }
  }
  const entries: Array<BrowsedEntry> = []
  const cursor = new RecordCursor(records)
  for (let left = BatchHeader.recordCount(batch); left > 0; left--) {
    cursor.next()
    const offset = baseOffset + cursor.offsetDelta
    if (offset < from) continue
    if (entries.length === count) return { entries, expandedBytes: records.length, nextOffset: offset }
    entries.push(
      cursor.position - cursor.headersAt > HEADERS_BYTES_MAX
        ? { offset, lastOffset: offset, reason: "This record's headers are too large to show here" }
        : viewOf(recordAt(batch, cursor))
    )
  }
  return { entries, expandedBytes: records.length, nextOffset: lastOffset + 1 }
}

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
  const entries: Array<BrowsedEntry> = []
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
      if (!wantsMore() || BatchHeader.baseOffset(batch) >= log.highWatermark) break
      const opened = openBatch(batch, nextOffset, count - entries.length)
      entries.push(...opened.entries)
      expandedBytes += opened.expandedBytes
      nextOffset = opened.nextOffset
    }
    yield* Effect.yieldNow
  }
  return { entries, nextOffset }
})
