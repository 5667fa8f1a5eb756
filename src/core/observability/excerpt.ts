/** Opens a stored batch for the message browser. What it expands, and what it keeps of each record, is bounded. */
import { isUtf8 } from "node:buffer"
import type { Entry, Excerpt, RecordView } from "../../schema/observability/views.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { asBuffer, ExpandsTooFar } from "../../schema/records/codecs/Codec.ts"
import { outcomeOf } from "../../schema/records/marker.ts"
import { expandRecords, type LogRecord, recordAt } from "../../schema/records/readRecords.ts"
import { RecordCursor } from "../../schema/records/RecordCursor.ts"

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

export interface Opened {
  readonly entries: ReadonlyArray<Entry>
  readonly expandedBytes: number
  readonly nextOffset: number
}

/** Up to `count` records from offset `from` on. */
export const openBatch = (batch: Uint8Array, from: number, count: number): Opened => {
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
  const entries: Array<Entry> = []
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
