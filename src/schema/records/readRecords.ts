/**
 * Opens a batch that is known to be valid, because it was admitted or built here. A damaged one throws `Malformed`.
 * Keys and values are views of the batch or of its expanded records: copy what must outlive it.
 */
import * as BatchHeader from "./BatchHeader.ts"
import { asBuffer } from "./codecs/Codec.ts"
import { expand, EXPANDED_BYTES_CEILING } from "./Compression.ts"
import { RecordCursor } from "./RecordCursor.ts"

export interface RecordHeader {
  readonly key: string
  readonly value: Uint8Array | null
}

export interface LogRecord {
  readonly offset: number
  /** What a consumer sees: the time of the append, if the batch is stamped with that. */
  readonly timestamp: number
  readonly key: Uint8Array | null
  readonly value: Uint8Array | null
  readonly headers: ReadonlyArray<RecordHeader>
}

/** The bytes after the header. */
export const recordBytesOf = (batch: Uint8Array): Uint8Array =>
  batch.subarray(BatchHeader.HEADER_BYTES, BatchHeader.sizeBytes(batch))

/** Those bytes, decompressed. */
export const expandRecords = (batch: Uint8Array, bytesMax: number = EXPANDED_BYTES_CEILING): Uint8Array =>
  expand(BatchHeader.codecId(batch), recordBytesOf(batch), bytesMax)

const view = (bytes: Uint8Array, at: number, length: number): Uint8Array | null =>
  length < 0 ? null : new Uint8Array(bytes.buffer, bytes.byteOffset + at, length)

const readHeaders = (bytes: Uint8Array, at: number): Array<RecordHeader> => {
  const cursor = new RecordCursor(bytes)
  cursor.position = at
  const field = (): Uint8Array | null => {
    const length = cursor.varint()
    const start = cursor.position
    cursor.position += Math.max(length, 0)
    return view(bytes, start, length)
  }
  return Array.from({ length: cursor.varint() }, () => ({ key: asBuffer(field()!).toString(), value: field() }))
}

/** The record of `batch` that `cursor` has just stepped over. */
export const recordAt = (batch: Uint8Array, cursor: RecordCursor): LogRecord => ({
  offset: BatchHeader.baseOffset(batch) + cursor.offsetDelta,
  timestamp: BatchHeader.isLogAppendTime(batch)
    ? BatchHeader.maxTimestamp(batch)
    : BatchHeader.baseTimestamp(batch) + cursor.timestampDelta,
  key: view(cursor.bytes, cursor.keyAt, cursor.keyLength),
  value: view(cursor.bytes, cursor.valueAt, cursor.valueLength),
  headers: cursor.bytes[cursor.headersAt] === 0 ? [] : readHeaders(cursor.bytes, cursor.headersAt)
})

/** One record at a time. Prefer it for a client's batch, which may hold millions. */
export function* eachRecord(batch: Uint8Array): Generator<LogRecord, void> {
  const cursor = new RecordCursor(expandRecords(batch))
  for (let left = BatchHeader.recordCount(batch); left > 0; left--) {
    cursor.next()
    yield recordAt(batch, cursor)
  }
}

export const readRecords = (batch: Uint8Array): Array<LogRecord> => Array.from(eachRecord(batch))
