import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { Fetch } from "../../src/schema/messages/records.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { createTopic, fetchRequest, partitionsOf, wanting } from "../apis/requests.ts"
import { SESSION_MS } from "../groups/Rig.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { until } from "../support/broker.ts"
import { connected, consuming, kafkaOf, open, producerOf, scratchFolder, valuesOf } from "./support.ts"

/** KafkaJS stamps each record with the real date. */
const writerTo = (broker) =>
  Effect.map(
    connected(producerOf(kafkaOf(broker))),
    (producer) => (value, key = "k") => Effect.promise(() => producer.send({ topic: "t", messages: [{ key, value }] }))
  )

describe("TestClock", () => {
  it.effect("ends a long poll", () =>
    Effect.gen(function*() {
      const { client, connect } = yield* open()
      const [topic, other] = [yield* createTopic(client, "t"), yield* connect]
      let isAnswered = false
      void client.send(Fetch, fetchRequest([wanting(topic)], { maxWaitMs: 59_000 })).then(() => isAnswered = true)
      yield* other.call(Metadata, { topics: [] })
      yield* TestClock.adjust(58_999)
      yield* other.call(Metadata, { topics: [] })
      expect(isAnswered).toBe(false)
      yield* TestClock.adjust(1)
      yield* until(() => isAnswered)
    }))

  it.effect("ends a session, and then an idle connection", () =>
    Effect.gen(function*() {
      const { broker, client } = yield* open({ topics: { t: {} } })
      yield* Effect.promise(() => new WireGroup(client).joinAlone())
      yield* TestClock.adjust(SESSION_MS - 1)
      yield* broker.waitForStable("g", { members: 1, timeoutMs: 0 })
      yield* TestClock.adjust(1)
      yield* broker.waitForStable("g", { members: 0, timeoutMs: 0 })
      expect(client.connection.isClosed).toBe(false)
      yield* TestClock.adjust("10 minutes")
      yield* Effect.promise(() => client.connection.closed)
    }))

  it.effect("that stands still does not keep a client waiting for longer than it asked", () =>
    Effect.gen(function*() {
      const { client } = yield* open()
      const request = fetchRequest([wanting(yield* createTopic(client, "t"))], { maxWaitMs: 10 })
      expect(partitionsOf(yield* client.call(Fetch, request))).toMatchObject([{ errorCode: 0, highWatermark: 0 }])
    }))
})

describe.each([
  ["TestClock.adjust", {}, (_, duration) => TestClock.adjust(duration)],
  ["skipTime", {}, (broker, duration) => broker.skipTime(duration)],
  ["skipTime on disk", { onDisk: true }, (broker, duration) => broker.skipTime(duration)]
])("%s", (_, { onDisk }, pass) => {
  const start = (settings) => open({ topics: { t: { settings } }, ...onDisk && { directory: scratchFolder() } })

  it.effect("ages a real client's records from when they were written", () =>
    Effect.gen(function*() {
      const { broker } = yield* start({ "segment.ms": 86_400_000 })
      const write = yield* writerTo(broker)
      yield* write("first")
      yield* pass(broker, "6 days")
      yield* write("second")
      expect(yield* valuesOf(broker, "t")).toEqual(["first", "second"])
      yield* pass(broker, "2 days")
      expect(yield* broker.read("t")).toMatchObject([{ value: "second", timestamp: expect.closeTo(Date.now(), -6) }])
      yield* broker.restart
      yield* pass(broker, "6 days")
      expect(yield* valuesOf(broker, "t")).toEqual([])
    }))

  it.effect("compacts, and later removes the tombstones", () =>
    Effect.gen(function*() {
      const { broker } = yield* start({ "cleanup.policy": "compact", "max.compaction.lag.ms": 60_000 })
      const write = yield* writerTo(broker)
      yield* Effect.all([write("old"), write("new"), write("doomed", "other"), write(null, "other")])
      yield* pass(broker, "2 minutes")
      expect(yield* valuesOf(broker, "t")).toEqual(["new", null])
      yield* pass(broker, "2 days")
      expect(yield* valuesOf(broker, "t")).toEqual(["new"])
    }))
})

it.effect("skipTime passes a week of retention, and expires idle offsets, under a consumer that stays in its group", () =>
  Effect.gen(function*() {
    const { broker, client } = yield* open()
    const write = yield* writerTo(broker)
    yield* write("before")
    const idle = new WireGroup(client, "idle")
    yield* Effect.promise(() => idle.commit([1]))
    const seen = yield* consuming(broker, "t")
    yield* broker.waitForNoLag("g")

    yield* broker.skipTime("8 days")
    expect(yield* valuesOf(broker, "t")).toEqual([])
    expect(yield* Effect.promise(() => idle.committed())).toEqual([])
    yield* write("after")
    yield* broker.waitForNoLag("g")
    expect(seen).toEqual({ values: ["before", "after"], joins: 1 })
  }))
