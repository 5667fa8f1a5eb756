import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { SESSION_EVICTABLE_MS } from "../../src/requests/fetch/FetchSessions.ts"
import { Fetch } from "../../src/schema/messages/records.ts"
import { DeleteTopics } from "../../src/schema/messages/topics.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { range, seeded } from "../log/support.ts"
import {
  batchOf,
  createTopic,
  fetchRequest,
  partitionsOf,
  produce,
  startWithTopic,
  valuesIn,
  wanting
} from "./requests.ts"

const all = (topic, count) => [wanting(topic, range(count).map(() => ({})))]
const newsIn = (answer) => partitionsOf(answer).map((data) => [data.partitionIndex, ...valuesIn(data)])
const forgetting = ({ name, topicId }, ...partitions) => ({
  forgottenTopicsData: [{ topic: name, topicId, partitions }]
})

/** `next` sends the session's next request. */
const openSession = Effect.fnUntraced(function*(client, topics, version) {
  const first = yield* client.call(Fetch, fetchRequest(topics, { sessionEpoch: 0 }), version)
  const { sessionId } = first
  let epoch = 0
  const next = (changed = [], fields = {}) =>
    client.call(Fetch, fetchRequest(changed, { sessionId, sessionEpoch: ++epoch, ...fields }), version)
  return { first, sessionId, next }
})

describe("a fetch session", () => {
  it.effect.each([7, 12, 18])(
    "tells of every partition once, and then of what is new, at version %i",
    (version) =>
      Effect.gen(function*() {
        const { client, topic } = yield* startWithTopic({ partitions: 3 })
        const { first, next, sessionId } = yield* openSession(client, all(topic, 3), version)
        expect(newsIn(first)).toEqual([[0], [1], [2]])
        expect(yield* next()).toMatchObject({ errorCode: 0, sessionId, responses: [] })
        yield* produce(client, topic, batchOf(["a"]), { index: 1 })
        expect(newsIn(yield* next())).toEqual([[1, "a"]])
        expect(newsIn(yield* next()), "until the consumer moves on").toEqual([[1, "a"]])
        expect(newsIn(yield* next([wanting(topic, [{ partition: 1, fetchOffset: 1 }])]))).toEqual([])
        expect(newsIn(yield* next([wanting(topic, [{ partition: 1 }])])), "after a seek").toEqual([[1, "a"]])
      })
  )

  it.effect("looks at none of 5,000 idle partitions, and wakes for the one that changes", () =>
    Effect.gen(function*() {
      const { client, connect, topic, topics } = yield* startWithTopic({ partitions: 5000 })
      const consumer = yield* connect
      const { next } = yield* openSession(consumer, all(topic, 5000))
      const live = topics.byName.get("t")
      const seen = new Set()
      live.partitions = new Proxy(live.partitions, {
        get: (partitions, key) => (/^\d+$/.test(String(key)) && seen.add(key), partitions[key])
      })
      const { socket } = consumer.connection
      const before = socket.bytesRead + socket.bytesWritten
      yield* next()
      expect(socket.bytesRead + socket.bytesWritten - before).toBeLessThan(80)

      const poll = yield* Effect.forkChild(next([], { maxWaitMs: 5000 }), { startImmediately: true })
      yield* produce(client, topic, batchOf(["a"]), { index: 4321 })
      expect(newsIn(yield* Fiber.join(poll))).toEqual([[4321, "a"]])
      expect([...seen]).toEqual(["4321"])
    }))

  it.effect("gains and forgets partitions, and ends with its last", () =>
    Effect.gen(function*() {
      const { client, topic, watcherCount } = yield* startWithTopic({ partitions: 2 })
      const { next } = yield* openSession(client, all(topic, 1))
      expect(newsIn(yield* next([wanting(topic, [{ partition: 1 }])], forgetting(topic, 0, 7)))).toEqual([[1]])
      expect([watcherCount(0), watcherCount(1)]).toEqual([0, 1])
      yield* produce(client, topic, batchOf(["a"]))
      expect(newsIn(yield* next())).toEqual([])
      expect(yield* next([], forgetting(topic, 1))).toMatchObject({ errorCode: 0, sessionId: 0 })
      expect((yield* next()).errorCode).toBe(ErrorCode.FetchSessionIdNotFound)
    }))

  it.effect("serves busy partitions in turn", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ partitions: 3 })
      const { next } = yield* openSession(client, all(topic, 3))
      for (const index of range(3)) yield* produce(client, topic, batchOf([`${index}`]), { index })
      const answers = yield* Effect.forEach(range(6), () => next([], { maxBytes: 1 }))
      expect(answers.flatMap(partitionsOf).flatMap(valuesIn).join("")).toBe("012012")
    }))

  it.effect.each([1, 2, 3])(
    "delivers every record once and in order, within small limits (seed %i)",
    (seed) =>
      Effect.gen(function*() {
        const { client, topic } = yield* startWithTopic({ partitions: 6 })
        const random = seeded(seed)
        const [written, read] = range(2).map(() => range(6).map(() => []))
        const { next } = yield* openSession(client, all(topic, 6))
        let moved = []
        const consume = Effect.gen(function*() {
          const answer = yield* next([wanting(topic, moved)], { maxBytes: Math.floor(random() * 300) })
          const served = newsIn(answer).filter((news) => news.length > 1)
          moved = served.map(([partition, ...values]) => ({ partition, fetchOffset: read[partition].push(...values) }))
          return served.length
        })
        for (const step of range(150)) {
          const index = Math.floor(random() * 6)
          written[index].push(`${step}`)
          yield* produce(client, topic, batchOf([`${step}`]), { index })
          if (random() < 0.4) yield* consume
        }
        yield* Effect.repeat(consume, { until: (served) => served === 0 })
        expect(read).toEqual(written)
      })
  )

  it.effect("repeats an error until it is cured, and follows a name to its new topic", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      const { next } = yield* openSession(client, all(topic, 1), 12)
      yield* client.call(DeleteTopics, { topics: [{ name: "t" }] })
      for (const answer of [yield* next(), yield* next()]) {
        expect(partitionsOf(answer)).toMatchObject([{ errorCode: 3 }])
      }
      const again = yield* createTopic(client, "t")
      expect(partitionsOf(yield* next())).toMatchObject([{ errorCode: 0 }])
      yield* produce(client, again, batchOf(["a"]))
      expect(newsIn(yield* next())).toEqual([[0, "a"]])
    }))

  it.effect("still wakes a poll that overtook one on another connection", () =>
    Effect.gen(function*() {
      const { client, connect, topic, untilParked } = yield* startWithTopic()
      const { sessionId } = yield* openSession(client, all(topic, 1))
      const poll = Effect.fnUntraced(function*(sessionEpoch, maxWaitMs) {
        const answer = (yield* connect).send(Fetch, fetchRequest([], { sessionId, sessionEpoch, maxWaitMs }))
        yield* untilParked(sessionEpoch)
        return Effect.promise(() => answer)
      })
      const [stale, fresh] = [yield* poll(1, 100), yield* poll(2, 5000)]
      yield* TestClock.adjust(100)
      yield* stale
      yield* produce(client, topic, batchOf(["a"]))
      expect(newsIn(yield* fresh)).toEqual([[0, "a"]])
    }))

  it.effect("refuses a wrong id, a wrong epoch and a change from ids to names, and closes when asked", () =>
    Effect.gen(function*() {
      const { client, topic, watcherCount } = yield* startWithTopic()
      const { sessionId } = yield* openSession(client, all(topic, 1))
      const send = (fields, version) =>
        client.call(Fetch, fetchRequest(all(topic, 1), { sessionId, ...fields }), version)
      const refused = (errorCode) => ({ errorCode, sessionId: 0, responses: [] })
      expect(yield* send({ sessionId: -5, sessionEpoch: 1 })).toMatchObject(refused(ErrorCode.FetchSessionIdNotFound))
      expect(yield* send({ sessionEpoch: 2 })).toMatchObject(refused(ErrorCode.InvalidFetchSessionEpoch))
      expect(yield* send({ sessionEpoch: 1 }, 12)).toMatchObject(refused(ErrorCode.FetchSessionTopicIdError))
      expect(yield* send({ sessionEpoch: -1 })).toMatchObject({ errorCode: 0, sessionId: 0, responses: [{}] })
      expect(watcherCount()).toBe(0)
      expect(yield* send({ sessionEpoch: 1 })).toMatchObject(refused(ErrorCode.FetchSessionIdNotFound))
    }))

  it.effect("is declined with a full answer while the slots are taken, until one has been idle for long", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ settings: { "max.incremental.fetch.session.cache.slots": 2 } })
      const open = openSession(client, all(topic, 1))
      const [busy, idle] = [yield* open, yield* open]
      yield* TestClock.adjust(SESSION_EVICTABLE_MS - 1)
      yield* busy.next()
      const declined = yield* open
      expect([declined.sessionId, newsIn(declined.first)]).toEqual([0, [[0]]])
      yield* TestClock.adjust(1)
      expect((yield* open).sessionId).not.toBe(0)
      expect([(yield* busy.next()).errorCode, (yield* idle.next()).errorCode]).toEqual([0, 70])
    }))

  it.effect("keeps no name that is too long for a topic", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      const long = all({ name: "n".repeat(250) }, 1)
      expect((yield* openSession(client, long, 12)).sessionId).toBe(0)
      const { next } = yield* openSession(client, all(topic, 1), 12)
      expect((yield* next(long)).errorCode).toBe(ErrorCode.FetchSessionIdNotFound)
    }))
})
