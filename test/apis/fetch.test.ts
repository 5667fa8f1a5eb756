import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { Fetch } from "../../src/schema/messages/records.ts"
import { DeleteTopics, Metadata } from "../../src/schema/messages/topics.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { range } from "../log/support.ts"
import { roundTrips, until } from "../support/broker.ts"
import {
  batchOf,
  fetchOne,
  fetchRequest,
  partitionsOf,
  produce,
  startWithTopic,
  STRANGE_ID,
  valuesIn,
  versionsOf,
  wanting
} from "./requests.ts"

const MISSING = { name: "missing", topicId: STRANGE_ID }
const BATCH_BYTES = batchOf(["a"]).length
const NO_RECORDS = new Uint8Array(0)

describe("Fetch", () => {
  it.effect("starts with the whole batch that holds the offset, at every version", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      for (const values of [["a"], ["b", "c", "d"], ["e"]]) yield* produce(client, topic, batchOf(values))
      for (const version of versionsOf(Fetch)) {
        const data = yield* fetchOne(client, topic, { fetchOffset: 3, version })
        expect(valuesIn(data)).toEqual(["b", "c", "d", "e"])
        expect(data).toMatchObject({ highWatermark: 5, lastStableOffset: 5, logStartOffset: version >= 5 ? 0 : -1 })
      }
    }))

  it.effect("has empty records, never null, where there is nothing or an error", () =>
    Effect.gen(function*() {
      const { client, topic, topics } = yield* startWithTopic()
      yield* produce(client, topic, batchOf(["a", "b"]))
      yield* (yield* topics.byName.get("t").partitions[0].log).deleteBefore(1)
      for (const version of [9, 12, 18]) {
        for (
          const [asked, fields, errorCode] of [
            [topic, { fetchOffset: 2 }, ErrorCode.None],
            [topic, { fetchOffset: 3 }, ErrorCode.OffsetOutOfRange],
            [topic, { fetchOffset: 2 ** 63 }, ErrorCode.OffsetOutOfRange],
            [topic, { fetchOffset: 0 }, ErrorCode.OffsetOutOfRange],
            [topic, { partition: 1 }, ErrorCode.UnknownTopicOrPartition],
            [topic, { fetchOffset: 2, currentLeaderEpoch: 1 }, ErrorCode.UnknownLeaderEpoch],
            [MISSING, {}, version >= 13 ? ErrorCode.UnknownTopicId : ErrorCode.UnknownTopicOrPartition]
          ]
        ) {
          expect(yield* fetchOne(client, asked, { ...fields, version })).toMatchObject({
            errorCode,
            records: NO_RECORDS
          })
        }
      }
    }))

  it.effect("gives a read_committed consumer a list of aborted transactions, which is empty", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      const answer = yield* client.call(Fetch, fetchRequest([wanting(topic)], { isolationLevel: 1 }))
      expect(partitionsOf(answer)[0].abortedTransactions).toEqual([])
    }))

  // Partition 0 is empty, and 1 and 2 have three batches each.
  it.effect.each([
    ["each partition's limit", {}, 2, 99, [0, 2, 2]],
    ["the request's limit, in the request's order", {}, 99, 4, [0, 3, 1]],
    ["fetch.max.bytes", { "fetch.max.bytes": 1024 }, 99, 99, [0, 2, 0]],
    ["no limit for the first batch alone", {}, 0, 99, [0, 1, 0]],
    ["no limit for the first batch, though it is negative", {}, -1, -1, [0, 1, 0]]
  ])("keeps %s", ([, settings, partitionMax, requestMax, counts]) =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ partitions: 3, settings })
      const batch = batchOf(["x".repeat(400)])
      for (const index of [1, 1, 1, 2, 2, 2]) yield* produce(client, topic, batch, { index })
      const partitions = range(3).map(() => ({ partitionMaxBytes: partitionMax * batch.length }))
      const request = fetchRequest([wanting(topic, partitions)], { maxBytes: requestMax * batch.length })
      expect(partitionsOf(yield* client.call(Fetch, request)).map((data) => valuesIn(data).length)).toEqual(counts)
    }))

  it.effect("answers once for a partition that is named many times", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      yield* produce(client, topic, batchOf(["a"]))
      const answer = yield* client.call(Fetch, fetchRequest(range(50).map(() => wanting(topic))))
      expect(partitionsOf(answer).map(valuesIn)).toEqual([["a"]])
    }))

  it.effect("does not copy a long name for each of its partitions", () =>
    Effect.gen(function*() {
      const { client } = yield* startWithTopic()
      const request = fetchRequest([wanting({ name: "n".repeat(30_000) }, range(20_000).map(() => ({})))])
      expect(partitionsOf(yield* client.call(Fetch, request, 12))).toHaveLength(20_000)
    }))
})

describe("a long poll", () => {
  /** Parks a Fetch on a connection of its own. */
  const park = Effect.fnUntraced(function*(broker, fields = {}, topics = [wanting(broker.topic)]) {
    const consumer = yield* broker.connect
    const watchers = broker.watcherCount()
    let isAnswered = false
    const answer = consumer.send(Fetch, fetchRequest(topics, { maxWaitMs: 5000, ...fields }))
      .then(partitionsOf, () => "closed").finally(() => isAnswered = true)
    yield* until(() => broker.watcherCount() > watchers)
    const isWaiting = Effect.map(roundTrips(broker.client), () => !isAnswered)
    return { consumer, isWaiting, answer: Effect.promise(() => answer) }
  })

  it.effect.each([
    ["its own wait", {}, 5000],
    ["fetch.max.wait.ms, if that is less", { "fetch.max.wait.ms": 700 }, 700]
  ])("ends empty after %s", ([, settings, waitMs]) =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic({ settings })
      const { answer, isWaiting } = yield* park(broker)
      yield* TestClock.adjust(waitMs - 1)
      expect(yield* isWaiting).toBe(true)
      yield* TestClock.adjust(1)
      expect(yield* answer).toMatchObject([{ errorCode: 0, highWatermark: 0, records: NO_RECORDS }])
      expect(broker.watcherCount()).toBe(0)
    }))

  it.effect("waits for its minimum, over all of its partitions", () =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic({ partitions: 2 })
      const { client, topic } = broker
      yield* produce(client, topic, batchOf(["a"]))
      const { answer, isWaiting } = yield* park(broker, { minBytes: 3 * BATCH_BYTES }, [wanting(topic, [{}, {}])])
      yield* produce(client, topic, batchOf(["b"]))
      expect(yield* isWaiting).toBe(true)
      yield* produce(client, topic, batchOf(["c"]), { index: 1 })
      expect((yield* answer).map(valuesIn)).toEqual([["a", "b"], ["c"]])
    }))

  it.effect.each(["before", "during"])(
    "that times out has the little that came %s its wait",
    (when) =>
      Effect.gen(function*() {
        const broker = yield* startWithTopic()
        const write = produce(broker.client, broker.topic, batchOf(["a"]))
        if (when === "before") yield* write
        const { answer } = yield* park(broker, { minBytes: 10_000 })
        if (when === "during") yield* write
        yield* TestClock.adjust(5000)
        expect((yield* answer).map(valuesIn)).toEqual([["a"]])
      })
  )

  it.effect("does not begin with no minimum, no known partition, or a read that fails", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ partitions: 2 })
      for (
        const [topics, minBytes, errorCodes] of [
          [[wanting(topic)], 0, [0]],
          [[], 1, []],
          [[wanting(MISSING)], 1, [ErrorCode.UnknownTopicId]],
          [[wanting(topic, [{}, { fetchOffset: 9 }])], 1, [0, ErrorCode.OffsetOutOfRange]]
        ]
      ) {
        const answer = yield* client.call(Fetch, fetchRequest(topics, { maxWaitMs: 5000, minBytes }))
        expect(partitionsOf(answer).map(({ errorCode }) => errorCode)).toEqual(errorCodes)
      }
    }))

  it.effect("goes on beside an unknown topic, and ends when its own is deleted", () =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic()
      const { answer, isWaiting } = yield* park(broker, {}, [wanting(MISSING), wanting(broker.topic)])
      expect(yield* isWaiting).toBe(true)
      yield* broker.client.call(DeleteTopics, { topics: [{ name: "t" }] })
      expect((yield* answer).map(({ errorCode }) => errorCode)).toEqual([100, 100])
    }))

  it.effect("is freed when its connection is reset", () =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic()
      const { consumer } = yield* park(broker)
      expect(broker.watcherCount()).toBe(1)
      consumer.connection.socket.resetAndDestroy()
      yield* until(() => broker.watcherCount() === 0)
    }))

  it.effect("holds no Handler, keeps its place in its connection, and is woken with all the others by one write", () =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic({ settings: { "num.io.threads": 1 } })
      const polls = yield* Effect.forEach(range(30), () => park(broker))
      const behind = polls[0].consumer.send(Metadata, { topics: null })
      expect(yield* polls[0].isWaiting).toBe(true)
      yield* produce(broker.client, broker.topic, batchOf(["a"]))
      for (const { answer } of polls) expect((yield* answer).map(valuesIn)).toEqual([["a"]])
      expect((yield* Effect.promise(() => behind)).topics).toMatchObject([{ name: "t" }])
    }))
})
