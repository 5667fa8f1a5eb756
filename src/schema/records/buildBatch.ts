/** Makes a batch as a producer would: at offset 0, and ready to append. */
import { Writer } from "../wire/Writer.ts"
import {
  Attribute,
  HEADER_BYTES,
  MAGIC,
  NO_PRODUCER_ID,
  Position,
  writeInt16,
  writeInt32,
  writeInt64
} from "./BatchHeader.ts"
import { CodecId, type CodecName } from "./Compression.ts"
import type { RecordHeader } from "./readRecords.ts"
import { assembleBatch, writeField, writeRecord, writeVarint } from "./RecordWriter.ts"

export interface NewRecord {
  readonly timestamp: number
  readonly key: Uint8Array | null
  readonly value: Uint8Array | null
  readonly headers?: ReadonlyArray<RecordHeader>
}

export interface BatchOptions {
  readonly codec?: CodecName
  readonly producerId?: number
  readonly producerEpoch?: number
  readonly baseSequence?: number
  readonly transactional?: boolean
  readonly control?: boolean
}

const tailOf = ({ headers = [], key, value }: NewRecord, offsetDelta: number): Uint8Array => {
  const writer = new Writer()
  writeVarint(writer, offsetDelta)
  writeField(writer, key)
  writeField(writer, value)
  writeVarint(writer, headers.length)
  for (const header of headers) {
    writeField(writer, Buffer.from(header.key))
    writeField(writer, header.value)
  }
  return writer.toBytes()
}

/** Needs at least one record. */
export const buildBatch = (records: ReadonlyArray<NewRecord>, options: BatchOptions = {}): Uint8Array => {
  if (records.length === 0) throw new Error("A new batch needs a record")
  const baseTimestamp = records[0].timestamp
  const writer = new Writer()
  records.forEach((record, index) => writeRecord(writer, record.timestamp - baseTimestamp, tailOf(record, index)))

  const header = new Uint8Array(HEADER_BYTES)
  writeInt32(header, Position.leaderEpoch, -1)
  header[Position.magic] = MAGIC
  const attributes = (options.transactional ? Attribute.transactional : 0) | (options.control ? Attribute.control : 0)
  writeInt16(header, Position.attributes, attributes)
  writeInt32(header, Position.lastOffsetDelta, records.length - 1)
  writeInt64(header, Position.baseTimestamp, baseTimestamp)
  writeInt64(header, Position.maxTimestamp, records.reduce((max, record) => Math.max(max, record.timestamp), -1))
  writeInt64(header, Position.producerId, options.producerId ?? NO_PRODUCER_ID)
  writeInt16(header, Position.producerEpoch, options.producerEpoch ?? -1)
  writeInt32(header, Position.baseSequence, options.baseSequence ?? -1)
  writeInt32(header, Position.recordCount, records.length)
  return assembleBatch(header, CodecId[options.codec ?? "uncompressed"], writer.toBytes())
}
