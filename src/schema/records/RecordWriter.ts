/** Lays out records, and puts a header before them. */
import type { Writer } from "../wire/Writer.ts"
import * as BatchHeader from "./BatchHeader.ts"
import { compress } from "./Compression.ts"
import { NULL_LENGTH } from "./RecordCursor.ts"

/** Writes a zigzag number. It divides rather than shifts, since a timestamp's delta may need more than 32 bits. */
export const writeVarint = (writer: Writer, value: number): void => {
  const magnitude = value < 0 ? -value - 1 : value
  let byte = (magnitude % 64) * 2 + (value < 0 ? 1 : 0)
  for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
    writer.int8(byte | 0x80)
    byte = rest % 128
  }
  writer.int8(byte)
}

const varintBytes = (value: number): number => {
  let bytes = 1
  for (let limit = 64; value >= limit || value < -limit; limit *= 128) bytes++
  return bytes
}

export const writeField = (writer: Writer, bytes: Uint8Array | null): void => {
  writeVarint(writer, bytes?.length ?? NULL_LENGTH)
  if (bytes !== null) writer.copy(bytes)
}

/** `tail` is the record from its offset delta on. */
export const writeRecord = (writer: Writer, timestampDelta: number, tail: Uint8Array): void => {
  writeVarint(writer, 1 + varintBytes(timestampDelta) + tail.length)
  writer.int8(0)
  writeVarint(writer, timestampDelta)
  writer.copy(tail)
}

/** A sealed batch with a copy of the header that opens `header`, and these records in this codec. It owns its buffer. */
export const assembleBatch = (header: Uint8Array, codecId: number, records: Uint8Array): Uint8Array => {
  const body = compress(codecId, records)
  const batch = new Uint8Array(BatchHeader.HEADER_BYTES + body.length)
  batch.set(header.subarray(0, BatchHeader.HEADER_BYTES))
  batch.set(body, BatchHeader.HEADER_BYTES)
  const attributes = BatchHeader.attributes(header) & ~BatchHeader.Attribute.codec | codecId
  BatchHeader.writeInt16(batch, BatchHeader.Position.attributes, attributes)
  BatchHeader.seal(batch)
  return batch
}
