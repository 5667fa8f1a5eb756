import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { Produce } from "../../src/schema/messages/records.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import * as BatchHeader from "../../src/schema/records/BatchHeader.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { range, seeded } from "../log/support.ts"
import { altered, codecs, withAttribute } from "../schema/records/fixtures.ts"
import { until } from "../support/broker.ts"
import { readResponse, requestFrame } from "../support/WireClient.ts"
import {
  batchesIn,
  batchOf,
  fetchOne,
  listOffset,
  produce,
  produceRequest,
  resultOf,
  startWithTopic,
  STRANGE_ID,
  valuesIn,
  versionsOf
} from "./requests.ts"
import { startOnSlowDisk } from "./slowDisk.ts"

const MISSING = { name: "missing", topicId: STRANGE_ID }
const good = batchOf(["good"])
const corrupt = Buffer.concat([good.subarray(0, -2), Buffer.of(1, 0)])
const zeros = (bytes, codec = "gzip") => batchOf(["0".repeat(bytes)], { codec })

const produceEach = (client, topic, batches, version) => {
  const topicData = [{ ...topic, partitionData: batches.map((records, index) => ({ index, records })) }]
  return Effect.map(
    client.call(Produce, { acks: -1, timeoutMs: 1000, topicData }, version),
    ({ responses }) => responses[0].partitionResponses.map(({ baseOffset, errorCode }) => [errorCode, baseOffset])
  )
}

describe("Produce", () => {
  it.effect("appends at every version, and never creates a topic", () =>
    Effect.gen(function*() {
      const { client, topic, topics } = yield* startWithTopic()
      for (const [count, version] of versionsOf(Produce).entries()) {
        const { responses } = yield* client.call(Produce, produceRequest(topic, batchOf(["a", "b"])), version)
        expect(responses).toMatchObject([{
          ...version >= 13 ? { topicId: topic.topicId } : { name: "t" },
          partitionResponses: [
            { errorCode: 0, baseOffset: 2 * count, logAppendTimeMs: -1, logStartOffset: version >= 5 ? 0 : -1 }
          ]
        }])
        expect((yield* produce(client, MISSING, good, { version })).errorCode)
          .toBe(version >= 13 ? ErrorCode.UnknownTopicId : ErrorCode.UnknownTopicOrPartition)
      }
      expect(topics.byName.has("missing")).toBe(false)
    }))

  it.effect.each(codecs)(
    "stores a batch in %s as it was sent, but for its offset and leader epoch",
    (codec) =>
      Effect.gen(function*() {
        const { client, topic } = yield* startWithTopic()
        const sent = altered(
          batchOf(["a", "b"], { codec }),
          (copy) => copy.writeInt32BE(99, BatchHeader.FieldAt.leaderEpoch)
        )
        yield* produce(client, topic, good)
        yield* produce(client, topic, sent)
        const [stored] = batchesIn((yield* fetchOne(client, topic, { fetchOffset: 1 })).records)
        expect([BatchHeader.baseOffset(stored), BatchHeader.leaderEpoch(stored)]).toEqual([1, 0])
        expect(Buffer.from(stored.subarray(BatchHeader.FieldAt.magic))).toEqual(
          sent.subarray(BatchHeader.FieldAt.magic)
        )
      })
  )

  it.effect.each([
    ["a wrong checksum", corrupt, ErrorCode.CorruptMessage],
    ["null records", null, ErrorCode.InvalidRecord],
    ["half a batch", good.subarray(0, 30), ErrorCode.InvalidRecord],
    ["two batches", Buffer.concat([good, good]), ErrorCode.InvalidRecord],
    ["a transactional batch of no producer", withAttribute(good, 0x10), ErrorCode.InvalidRecord],
    ["zstd before version 7", zeros(1, "zstd"), ErrorCode.UnsupportedCompressionType, 6],
    ["a batch over max.message.bytes", zeros(1000, "uncompressed"), ErrorCode.MessageTooLarge]
  ])("fails only the partition that has %s", ([, bad, errorCode, version]) =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ partitions: 3, topicSettings: { "max.message.bytes": 500 } })
      expect(yield* produceEach(client, topic, [good, bad, zeros(1000), good], version))
        .toEqual([[0, 0], [errorCode, -1], [0, 0], [ErrorCode.UnknownTopicOrPartition, -1]])
      expect((yield* fetchOne(client, topic, { partition: 1 })).highWatermark).toBe(0)
    }))

  it.effect("refuses acks that mean nothing, a negative partition and an internal topic", () =>
    Effect.gen(function*() {
      const { client, topic, topics } = yield* startWithTopic()
      const topicId = yield* topics.create({ name: "__transaction_state", partitionCount: 1, overrides: {} })
      expect((yield* produce(client, topic, good, { acks: 2 })).errorCode).toBe(ErrorCode.InvalidRequiredAcks)
      expect((yield* produce(client, topic, good, { acks: -2 })).errorCode).toBe(ErrorCode.InvalidRequiredAcks)
      expect((yield* produce(client, topic, good, { index: -1 })).errorCode).toBe(ErrorCode.UnknownTopicOrPartition)
      expect((yield* produce(client, { topicId }, good)).errorCode).toBe(ErrorCode.InvalidTopic)
      expect((yield* listOffset(client, topic, -1)).offset).toBe(0)
    }))

  it.effect("bounds how far a batch expands, and how far a request does", () =>
    Effect.gen(function*() {
      const settings = { "max.decompressed.batch.bytes": 2 ** 20 }
      const { client, topic } = yield* startWithTopic({ partitions: 4, settings })
      expect(yield* produce(client, topic, zeros(2 ** 20)))
        .toMatchObject({ errorCode: ErrorCode.InvalidRecord, errorMessage: expect.stringMatching(/expand/) })
      expect(yield* produceEach(client, topic, [zeros(600_000), zeros(600_000), zeros(600_000), good]))
        .toEqual([[0, 0], [0, 0], [ErrorCode.InvalidRecord, -1], [0, 0]])
    }))

  it.effect("stamps a LogAppendTime topic from the Clock", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ topicSettings: { "message.timestamp.type": "LogAppendTime" } })
      yield* TestClock.adjust(5000)
      expect((yield* produce(client, topic, good)).logAppendTimeMs).toBe(5000)
      expect(yield* listOffset(client, topic, 1)).toMatchObject({ offset: 0, timestamp: 5000 })
    }))
})

describe("acks", () => {
  it.effect("mixed in one pipeline, with failures among them, are stored and answered in order", () =>
    Effect.gen(function*() {
      const { client, connect, topic } = yield* startWithTopic()
      const { connection } = yield* connect
      const random = seeded(7)
      const stored = []
      const expected = []
      const frames = range(500).map((id) => {
        const kind = ["none", "leader", "all", "corrupt", "metadata"][Math.floor(random() * 5)]
        if (kind === "metadata") {
          expected.push([Metadata, id, { topics: [{ name: "t" }] }])
          return requestFrame(Metadata, { topics: null }, undefined, id)
        }
        const result = kind === "corrupt" ? { errorCode: 2 } : { errorCode: 0, baseOffset: stored.push(`${id}`) - 1 }
        if (kind !== "none") expected.push([Produce, id, { responses: [{ partitionResponses: [result] }] }])
        const acks = { none: 0, leader: 1 }[kind] ?? -1
        const request = produceRequest(topic, kind === "corrupt" ? corrupt : batchOf([`${id}`]), { acks })
        return requestFrame(Produce, request, undefined, id)
      })
      connection.socket.end(Buffer.concat(frames))
      yield* Effect.promise(() => connection.closed)

      expect(connection.frames).toHaveLength(expected.length)
      for (const [position, [api, correlationId, body]] of expected.entries()) {
        expect(readResponse(api, connection.frames[position])).toMatchObject({ correlationId, body })
      }
      expect(valuesIn(yield* fetchOne(client, topic))).toEqual(stored)
    }))

  it.effect("of 0 close the connection at a failure, after the answers before it and with nothing after it", () =>
    Effect.gen(function*() {
      const { client, connect, topic } = yield* startWithTopic()
      const { connection } = yield* connect
      const requests = [[batchOf(["a"]), 0], [batchOf(["b"]), -1], [corrupt, 0], [batchOf(["c"]), 1]]
      connection.socket.write(Buffer.concat(
        requests.map(([batch, acks]) => requestFrame(Produce, produceRequest(topic, batch, { acks })))
      ))
      yield* Effect.promise(() => connection.closed)
      expect(connection.frames.map((frame) => resultOf(readResponse(Produce, frame).body).baseOffset)).toEqual([1])
      expect(valuesIn(yield* fetchOne(client, topic))).toEqual(["a", "b"])
    }))

  it.effect("of 1 come before the sync, while acks of all, a duplicate's and consumers wait for it", () =>
    Effect.gen(function*() {
      const { client, connect, log, syncs, topic, untilParked } = yield* startOnSlowDisk
      const batch = batchOf(["a"], { producerId: 1, producerEpoch: 0, baseSequence: 0 })
      expect((yield* produce(client, topic, batch, { acks: 1 })).baseOffset).toBe(1)
      const offsets = []
      for (const records of [batch, good]) {
        void (yield* connect).send(Produce, produceRequest(topic, records))
          .then((answer) => offsets.push(resultOf(answer).baseOffset))
      }
      yield* Effect.andThen(untilParked(2), until(() => log.endOffset === 3))
      expect(yield* fetchOne(client, topic, { fetchOffset: 1 }))
        .toMatchObject({ errorCode: 0, highWatermark: 1, records: { length: 0 } })
      expect(offsets).toEqual([])

      yield* syncs.open
      yield* until(() => offsets.length === 2)
      expect(new Set(offsets)).toEqual(new Set([1, 2]))
    }))

  it.effect("are an error if the sync fails, and so is a fetch at the end of that partition", () =>
    Effect.gen(function*() {
      const { client, disk, syncs, topic } = yield* startOnSlowDisk
      disk.fails = (call) => call === "sync"
      yield* syncs.open
      expect(yield* produce(client, topic, good)).toMatchObject({
        errorCode: ErrorCode.KafkaStorageError,
        baseOffset: -1
      })
      expect((yield* fetchOne(client, topic, { fetchOffset: 1 })).errorCode).toBe(ErrorCode.KafkaStorageError)
    }))
})
