/**
 * What a producer does, for the broker's own records and its host's: it lays records out in a batch, at offset 0 and
 * ready to append, and chooses a key's partition.
 */
import { CodecId, type CodecName, compress } from "../../compression/Compression.ts"
import { Writer } from "../wire/Writer.ts"
import {
  Attribute,
  attributes as attributesOf,
  FieldAt,
  HEADER_BYTES,
  MAGIC,
  NO_PRODUCER_ID,
  seal,
  writeInt16,
  writeInt32,
  writeInt64
} from "./BatchHeader.ts"
import { NULL_LENGTH, type RecordHeader } from "./readRecords.ts"

/** Writes a zigzag number. It divides rather than shifts, since a timestamp's delta may need more than 32 bits. */
const writeVarint = (writer: Writer, value: number): void => {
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

const writeField = (writer: Writer, bytes: Uint8Array | null): void => {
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
  const batch = new Uint8Array(HEADER_BYTES + body.length)
  batch.set(header.subarray(0, HEADER_BYTES))
  batch.set(body, HEADER_BYTES)
  const attributes = attributesOf(header) & ~Attribute.codec | codecId
  writeInt16(batch, FieldAt.attributes, attributes)
  seal(batch)
  return batch
}

export interface NewRecord {
  readonly timestamp: number
  readonly key: Uint8Array | null
  readonly value: Uint8Array | null
  readonly headers?: ReadonlyArray<RecordHeader>
}

interface BatchOptions {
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
  writeInt32(header, FieldAt.leaderEpoch, -1)
  header[FieldAt.magic] = MAGIC
  const attributes = (options.transactional ? Attribute.transactional : 0) | (options.control ? Attribute.control : 0)
  writeInt16(header, FieldAt.attributes, attributes)
  writeInt32(header, FieldAt.lastOffsetDelta, records.length - 1)
  writeInt64(header, FieldAt.baseTimestamp, baseTimestamp)
  writeInt64(header, FieldAt.maxTimestamp, records.reduce((max, record) => Math.max(max, record.timestamp), -1))
  writeInt64(header, FieldAt.producerId, options.producerId ?? NO_PRODUCER_ID)
  writeInt16(header, FieldAt.producerEpoch, options.producerEpoch ?? -1)
  writeInt32(header, FieldAt.baseSequence, options.baseSequence ?? -1)
  writeInt32(header, FieldAt.recordCount, records.length)
  return assembleBatch(header, CodecId[options.codec ?? "uncompressed"], writer.toBytes())
}

const SEED = 0x9747b28c
const MULTIPLIER = 0x5bd1e995

const scramble = (value: number, shift: number): number => Math.imul(value ^ (value >>> shift), MULTIPLIER)

/** The partition that Java's producer, and the default partitioner of KafkaJS, choose for a key: by MurmurHash2. */
export const partitionOfKey = (key: Uint8Array, partitionCount: number): number => {
  const view = new DataView(key.buffer, key.byteOffset, key.length)
  const wholeBytes = key.length & ~3
  let hash = SEED ^ key.length
  for (let at = 0; at < wholeBytes; at += 4) {
    hash = Math.imul(hash, MULTIPLIER) ^ scramble(Math.imul(view.getInt32(at, true), MULTIPLIER), 24)
  }
  for (let at = wholeBytes; at < key.length; at++) hash ^= key[at] << 8 * (at - wholeBytes)
  if (wholeBytes < key.length) hash = Math.imul(hash, MULTIPLIER)
  hash = scramble(hash, 13)
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitionCount
}
