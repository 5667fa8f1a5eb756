import { describe, expect, it } from "@effect/vitest"
import { createRecordsBatch, Reader, readRecordsBatch } from "@platformatic/kafka"
import * as Schema from "effect/Schema"
import KafkaJsDecoder from "kafkajs/src/protocol/decoder.js"
import decodeWithKafkaJs from "kafkajs/src/protocol/recordBatch/v0/decoder.js"
import kafkaJsProduce from "kafkajs/src/protocol/requests/produce/v7/request.js"
import { CodecId } from "../../../src/compression/Compression.ts"
import * as BatchHeader from "../../../src/schema/records/BatchHeader.ts"
import { filterBatch } from "../../../src/schema/records/BatchJob.ts"
import { buildBatch } from "../../../src/schema/records/buildBatch.ts"
import { readRecords } from "../../../src/schema/records/readRecords.ts"
import { between, bytes, Codec, codecs, inspect, MIB, NOW, record, Records, seeded, withAttribute } from "./fixtures.ts"

const numbered = (records, from = 0) => records.map((each, index) => ({ ...each, offset: from + index }))

describe("a built batch", () => {
  it.prop("reads back from any offset", [Records, Codec, between(0, 2 ** 52)], ([records, codec, offset]) => {
    const batch = buildBatch(records, { codec })
    BatchHeader.stamp(batch, offset, 7)
    expect(BatchHeader.hasValidCrc(batch)).toBe(true)
    expect(readRecords(batch)).toEqual(numbered(records, offset))
  }, seeded)

  it.prop("is summed up by its inspection", [Records, Codec], ([records, codec]) => {
    const timestamps = records.map(({ timestamp }) => timestamp)
    expect(inspect(buildBatch(records, { codec }))).toMatchObject({
      faultStage: null,
      expandedBytes: codec === "uncompressed" ? 0 : buildBatch(records).length - BatchHeader.HEADER_BYTES,
      minTimestamp: Math.min(...timestamps.filter((timestamp) => timestamp !== -1)),
      maxTimestamp: Math.max(...timestamps),
      hasKeylessRecord: records.some(({ key }) => key === null)
    })
  }, seeded)

  it("has a header that can be read in the middle of a segment", () => {
    const producer = { producerId: 2 ** 40 + 1, producerEpoch: 32_767, baseSequence: 2 ** 31 - 1 }
    const batch = buildBatch([record(), record({ timestamp: NOW + 5 })], { codec: "lz4", ...producer })
    BatchHeader.stamp(batch, 2 ** 32 - 1, 3)
    const segment = Buffer.concat([Buffer.alloc(9), batch, Buffer.alloc(9)])
    const expected = {
      ...producer,
      baseOffset: 2 ** 32 - 1,
      lastOffset: 2 ** 32,
      sizeBytes: batch.length,
      leaderEpoch: 3,
      codecId: CodecId.lz4,
      baseTimestamp: NOW,
      maxTimestamp: NOW + 5,
      recordCount: 2,
      hasValidCrc: true
    }
    expect(Object.fromEntries(Object.keys(expected).map((name) => [name, { ...BatchHeader }[name](segment, 9)])))
      .toEqual(expected)
  })

  it.for(codecs)("holds a record of several megabytes in %s", (codec) => {
    const value = Buffer.alloc(6 * MIB, "a few megabytes ")
    const batch = buildBatch([record({ value })], { codec })
    expect(inspect(batch).faultStage).toBeNull()
    expect(value.equals(readRecords(batch)[0].value)).toBe(true)
  })

  it.for(codecs)("keeps what was read from it in %s while another is read", (codec) => {
    const [first] = readRecords(buildBatch([record({ value: bytes("first") })], { codec }))
    readRecords(buildBatch([record({ value: bytes("other") })], { codec }))
    expect(first.value).toEqual(bytes("first"))
  })
})

describe("real clients", () => {
  const sent = [
    record({ timestamp: NOW, headers: [{ key: "trace", value: bytes("abc") }] }),
    record({ timestamp: NOW + 90_000, value: bytes("long ".repeat(30_000)) })
  ]
  const asMessages = (headersOf, timestampOf) =>
    sent.map(({ headers, key, timestamp, value }) => ({
      key: Buffer.from(key),
      value: Buffer.from(value),
      timestamp: timestampOf(timestamp),
      headers: headersOf(headers.map((header) => [Buffer.from(header.key), Buffer.from(header.value)]))
    }))

  it.for(["none", "gzip", "snappy", "lz4"])("@platformatic/kafka's %s batch is read", (compression) => {
    const messages = asMessages((pairs) => new Map(pairs), BigInt)
    const batch = createRecordsBatch(messages, { compression, producerId: -1n }).buffer
    expect(BatchHeader.codecId(batch)).toBe(CodecId[compression] ?? 0)
    expect(inspect(batch)).toMatchObject({ faultStage: null, minTimestamp: NOW, maxTimestamp: NOW + 90_000 })
    expect(readRecords(batch)).toEqual(numbered(sent))
  })

  it.for([CodecId.uncompressed, CodecId.gzip])("KafkaJS's batch in codec %i is read", async (compression) => {
    const partitions = [{ partition: 0, messages: asMessages(Object.fromEntries, Number) }]
    const request = kafkaJsProduce({ acks: 1, timeout: 1, compression, topicData: [{ topic: "t", partitions }] })
    // The fields before the batch: transactional id, acks, timeout, one topic named "t", one partition, a length.
    const batch = (await request.encode()).buffer.subarray(2 + 2 + 4 + 4 + 3 + 4 + 4 + 4)
    expect(BatchHeader.codecId(batch)).toBe(compression)
    expect(inspect(batch).faultStage).toBeNull()
    expect(readRecords(batch)).toEqual(numbered(sent))
  })

  it.for(["uncompressed", "gzip", "lz4"] as const)("@platformatic/kafka reads our %s batch", (codec) => {
    const { records } = readRecordsBatch(Reader.from(Buffer.from(buildBatch(sent, { codec }))))
    expect(records.map(({ timestampDelta, value }) => [timestampDelta, value.length])).toEqual([
      [0n, 1],
      [90_000n, 150_000]
    ])
  })

  it("KafkaJS reads a filtered batch at its old offsets", async () => {
    const batch = buildBatch([record(), record({ value: null, timestamp: NOW + 1 }), record()], { codec: "gzip" })
    BatchHeader.stamp(batch, 40, 0)
    const filtered = filterBatch(batch, ({ offset }) => offset === 41, NOW + 86_400_000)
    expect(await decodeWithKafkaJs(new KafkaJsDecoder(Buffer.from(filtered)))).toMatchObject({
      lastOffsetDelta: 2,
      records: [{ offset: "41", timestamp: `${NOW + 1}`, value: null }]
    })
  })
})

describe("filterBatch", () => {
  const inputs = [Records, Codec, Schema.Array(Schema.Boolean), Schema.UndefinedOr(between(0, 2 ** 50))] as const

  it.prop(
    "keeps the chosen records, and the batch's place and producer",
    inputs,
    ([records, codec, drops, horizon]) => {
      const batch = buildBatch(records, { codec, producerId: 9, producerEpoch: 2, baseSequence: 30 })
      BatchHeader.stamp(batch, 100, 4)
      const keep = ({ offset }) => !drops[offset - 100]
      const kept = numbered(records, 100).filter(keep)
      const filtered = filterBatch(batch, keep, horizon)

      expect(readRecords(filtered)).toEqual(kept)
      expect(BatchHeader.hasValidCrc(filtered)).toBe(true)
      const { baseOffset, baseSequence, lastOffset, leaderEpoch, producerEpoch, producerId } = BatchHeader
      for (const field of [baseOffset, lastOffset, leaderEpoch, producerId, producerEpoch, baseSequence]) {
        expect(field(filtered)).toBe(field(batch))
      }
      const timed = kept.length > 0 ? kept : records
      expect(BatchHeader.maxTimestamp(filtered)).toBe(Math.max(...timed.map(({ timestamp }) => timestamp)))
      expect(BatchHeader.deleteHorizonMs(filtered)).toBe(kept.some(({ value }) => value === null) ? horizon : undefined)
    },
    seeded
  )

  it("gives back the same batch when nothing changes, so a horizon is set only once", () => {
    const marked = filterBatch(buildBatch([record({ value: null })]), () => true, NOW + 10)
    expect(filterBatch(marked, () => true, NOW + 20)).toBe(marked)
  })

  it("keeps the time of the append", () => {
    const records = [record({ timestamp: 5 }), record({ timestamp: NOW })]
    const stamped = withAttribute(buildBatch(records), BatchHeader.Attribute.logAppendTime)
    expect(readRecords(filterBatch(stamped, ({ offset }) => offset === 0))).toMatchObject([{ timestamp: NOW }])
  })
})
