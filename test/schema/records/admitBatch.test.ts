import { describe, expect, it } from "@effect/vitest"
import { CodecId } from "../../../src/compression/Compression.ts"
import {
  admitBatch,
  earlyRefusal,
  RECORD_ERRORS_EXPANDED_BYTES_MAX,
  RECORD_ERRORS_MAX,
  sizeRefusal
} from "../../../src/log/state/admitBatch.ts"
import * as BatchHeader from "../../../src/schema/records/BatchHeader.ts"
import { runBatchJob } from "../../../src/schema/records/BatchJob.ts"
import { buildBatch } from "../../../src/schema/records/buildBatch.ts"
import { readRecords } from "../../../src/schema/records/readRecords.ts"
import { defaultTopicSettings } from "../../../src/schema/settings/TopicSettings.ts"
import { ErrorCode } from "../../../src/schema/wire/ErrorCode.ts"
import { altered, Codec, inspect, NOW, record, Records, seeded, withAttribute } from "./fixtures.ts"

const { CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, RecordListTooLarge } = ErrorCode
const compacted = { "cleanup.policy": ["compact", "delete"] }
const appendTime = { "message.timestamp.type": "LogAppendTime" }

const admit = (batch, settings = {}) => admitBatch(batch, inspect(batch), { ...defaultTopicSettings, ...settings }, NOW)
const faults = ({ errorCode, recordErrors }) => [errorCode, recordErrors.map(({ batchIndex }) => batchIndex)]
const at = (...timestamps) => buildBatch(timestamps.map((timestamp) => record({ timestamp })))

it("admits the usual batch as the very bytes that came, less any fragment", () => {
  const batch = at(NOW)
  expect(admit(batch)).toEqual({ _tag: "Admitted", batch: at(NOW), logAppendTimeMs: -1 })
  expect(admit(batch).batch).toBe(batch)
  expect(admit(Uint8Array.of(...batch, 1, 2, 3)).batch).toEqual(batch)
})

describe("the order of checks", () => {
  const corrupt = at(NOW).with(-2, 0)

  it("puts only framing before the request's own checks", () => {
    expect(earlyRefusal(inspect(null))).toMatchObject({ errorCode: InvalidRecord })
    expect(earlyRefusal(inspect(corrupt))).toBeUndefined()
    expect(admit(null)).toMatchObject({ errorCode: InvalidRecord })
    expect(admit(corrupt.subarray(0, 20))).toMatchObject({ errorCode: InvalidRecord })
  })

  it("goes on with the base offset, the size, the checksum, the records and the segment", () => {
    const settings = { ...compacted, "segment.bytes": 14 }
    const tiny = { ...settings, "max.message.bytes": 20 }
    expect(admit(corrupt.with(7, 1), tiny).errorCode).toBe(InvalidRecord)
    expect(admit(corrupt, tiny).errorCode).toBe(MessageTooLarge)
    expect(admit(corrupt, settings).errorCode).toBe(CorruptMessage)
    expect(admit(buildBatch([record({ key: null })]), settings).errorCode).toBe(InvalidRecord)
    expect(admit(at(NOW), settings).errorCode).toBe(RecordListTooLarge)
  })
})

it("measures a batch as compressed, up to the byte", () => {
  const batch = buildBatch([record({ value: new Uint8Array(9000) })], { codec: "gzip" })
  expect(admit(batch, { "max.message.bytes": batch.length })._tag).toBe("Admitted")
  expect(admit(batch, { "max.message.bytes": batch.length - 1 }).errorCode).toBe(MessageTooLarge)
})

describe("records at fault", () => {
  const keyless = record({ key: null })

  it("are those without a key on a compacted topic, where an empty key counts as one", () => {
    const batch = buildBatch([record({ key: new Uint8Array(0) }), keyless, record(), keyless], { codec: "zstd" })
    expect(faults(admit(batch, compacted))).toEqual([InvalidRecord, [1, 3]])
    expect(admit(batch)._tag).toBe("Admitted")
  })

  it("are those outside the topic's window of time, unless they have no timestamp", () => {
    const window = { "message.timestamp.before.max.ms": 100, "message.timestamp.after.max.ms": 50 }
    expect(admit(at(NOW - 100, -1, NOW + 50), window)._tag).toBe("Admitted")
    expect(admit(at(-1), window)._tag).toBe("Admitted")
    expect(faults(admit(at(NOW, NOW - 101, -1), window))).toEqual([InvalidTimestamp, [1]])
    expect(faults(admit(at(NOW + 51, NOW), window))).toEqual([InvalidTimestamp, [0]])
    expect(admit(at(0))._tag).toBe("Admitted")
  })

  it("are reported as a bad timestamp if any of them is", () => {
    const batch = buildBatch([keyless, record({ timestamp: 2 * NOW })])
    expect(faults(admit(batch, compacted))).toEqual([InvalidTimestamp, [0, 1]])
  })

  it("are listed within bounds", () => {
    expect(admit(buildBatch(Array(500).fill(keyless)), compacted).recordErrors).toHaveLength(RECORD_ERRORS_MAX)
    const large = buildBatch([{ ...keyless, value: new Uint8Array(RECORD_ERRORS_EXPANDED_BYTES_MAX) }], {
      codec: "zstd"
    })
    expect(faults(admit(large, compacted))).toEqual([InvalidRecord, []])
  })
})

describe("timestamps", () => {
  const flagged = () => withAttribute(at(NOW - 5, NOW - 9), BatchHeader.Attribute.logAppendTime)

  it("have their stated maximum corrected", () => {
    const lying = altered(at(NOW - 5, NOW - 9), (copy) => copy.writeBigInt64BE(-1n, BatchHeader.FieldAt.maxTimestamp))
    expect(new Uint8Array(admit(lying).batch)).toEqual(at(NOW - 5, NOW - 9))
  })

  it("are replaced on a LogAppendTime topic, whatever they were", () => {
    const { batch, logAppendTimeMs } = admit(at(5, 2 * NOW), appendTime)
    expect([logAppendTimeMs, ...readRecords(batch).map(({ timestamp }) => timestamp)]).toEqual([NOW, NOW, NOW])
    expect(BatchHeader.hasValidCrc(batch)).toBe(true)
  })

  it("cannot be passed off as the broker's", () => {
    expect(faults(admit(flagged(), appendTime))).toEqual([InvalidTimestamp, [0, 1]])
    expect(new Uint8Array(admit(flagged()).batch)).toEqual(at(NOW - 5, NOW - 9))
  })
})

describe("a topic's own codec", () => {
  const recoded = ({ batch, recodeTo: codecId }) =>
    codecId === undefined ? batch : runBatchJob({ _tag: "Recode", batch, codecId })

  it.prop("replaces the producer's, and nothing else changes", [Records, Codec, Codec], ([records, sent, stored]) => {
    const producer = { producerId: 3, producerEpoch: 1, baseSequence: 8 }
    const settings = { "compression.type": stored, "message.timestamp.after.max.ms": 2 ** 63 }
    const batch = recoded(admit(buildBatch(records, { codec: sent, ...producer }), settings))
    expect(BatchHeader.codecId(batch)).toBe(CodecId[stored])
    expect(batch).toEqual(buildBatch(records, { codec: stored, ...producer }))
  }, seeded)

  it.for(["uncompressed", "snappy"])("may not take a batch over the size limit: %s", (codec) => {
    const batch = buildBatch([record({ value: new Uint8Array(100_000) })], { codec: "zstd" })
    const settings = { ...defaultTopicSettings, "compression.type": codec, "max.message.bytes": 1000 }
    const admitted = admit(batch, settings)
    const refused = admitted._tag === "Refusal" ? admitted : sizeRefusal(recoded(admitted), settings)
    expect(refused.errorCode).toBe(MessageTooLarge)
  })
})
