/** What the broker keeps follows what is alive: nothing of a deleted topic, and only so much of producers. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { setImmediate as nextTurn } from "node:timers/promises"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { ProducerCensus } from "../../src/log/state/ProducerCensus.ts"
import { ProducerState } from "../../src/log/state/ProducerState.ts"
import { Fetch } from "../../src/schema/messages/records.ts"
import { DeleteTopics, Metadata } from "../../src/schema/messages/topics.ts"
import { buildMarker } from "../../src/schema/records/marker.ts"
import { batchOf, createTopic, fetchRequest, produce, startWithTopic, wanting } from "../apis/requests.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { startBroker } from "../support/broker.ts"
import { FakeDisk } from "./FakeDisk.ts"
import { keyedBatch, onFakeDisk, range, seeded, settle } from "./support.ts"

setFlagsFromString("--expose-gc")
const collectGarbage = runInNewContext("gc")

const from = (producerId, options = {}) => batchOf(["a"], { producerId, producerEpoch: 0, baseSequence: 0, ...options })
const pass = (duration) => Effect.all([settle, TestClock.adjust(duration), settle])

describe.each([["memory", () => undefined], ["a disk", () => onFakeDisk(new FakeDisk())]])("on %s", (_, storage) => {
  it.effect.each([0, "11 minutes"])(
    "nothing of a deleted topic is kept, %s after it was used",
    (idleFor) =>
      Effect.gen(function*() {
        const { client, connect, topics } = yield* startBroker({ "connections.max.idle.ms": 3_600_000 }, storage())
        const [consumer, held] = [yield* connect, []]
        const useAndDelete = Effect.gen(function*() {
          const topic = yield* createTopic(client, "t", 3, { "cleanup.policy": "compact,delete" })
          const live = topics.byName.get("t")
          const keyed = (id) => keyedBatch([["k", "v"]], 0, { producerId: id, producerEpoch: 0, baseSequence: 0 })
          for (const index of [0, 1]) expect((yield* produce(client, topic, keyed(index), { index })).errorCode).toBe(0)
          yield* client.call(Metadata, { topics: null })
          yield* consumer.call(Fetch, fetchRequest([wanting(topic, [{}, {}, {}])], { sessionEpoch: 0 }))
          yield* Effect.promise(() => new WireGroup(client).commit([1]))
          yield* pass(idleFor)
          held.push(
            ...[live, ...live.partitions.map(({ openedLog }) => openedLog)].flatMap((each) =>
              each ? [new WeakRef(each)] : []
            )
          )
          yield* client.call(DeleteTopics, { topicNames: ["t"] }, 5)
        })
        yield* Effect.replicateEffect(useAndDelete, 4)
        const earlier = held.slice()
        // A loop may hold the last thing that it handled.
        yield* useAndDelete
        // On a disk, until the next checkpoint.
        yield* pass("3 seconds")
        yield* settle
        yield* Effect.promise(() => nextTurn().then(() => collectGarbage()))
        expect(earlier.length).toBeGreaterThanOrEqual(4 * 3)
        expect(earlier.filter((each) => each.deref() !== undefined).length).toBe(0)
      })
  )
})

describe("producers", () => {
  const remembered = ({ topics }) => topics.byName.get("t").partitions.map((each) => each.openedLedger?.producers.size)

  it.effect("expire in a partition that is never used again, also one that was only replayed", () =>
    Effect.gen(function*() {
      const disk = new FakeDisk()
      const first = yield* startWithTopic({ partitions: 2, storage: onFakeDisk(disk) })
      for (const index of [0, 0, 1]) yield* produce(first.client, first.topic, from(index), { index })
      yield* pass("12 hours")
      yield* produce(yield* first.connect, first.topic, from(7))
      const second = yield* startBroker({}, onFakeDisk(disk.afterPowerCut(seeded(1))))
      yield* pass("11 hours")
      expect(remembered(first)).toEqual([2, 1])
      yield* second.topics.byName.get("t").partitions[0].ledger
      yield* pass("2 hours")
      expect(remembered(first)).toEqual([1, 0])
      expect(remembered(second)[0]).toBe(2)
      yield* pass("23 hours")
      expect([remembered(first)[0], remembered(second)[0]]).toEqual([0, 0])
    }))

  it.effect("are bounded for the broker, and a busy one is still told from its retry", () =>
    Effect.gen(function*() {
      const broker = yield* startWithTopic({ partitions: 10, settings: { "producer.id.max.count": 32 } })
      const { client, topic } = broker
      for (const index of range(10)) {
        const busy = from(0, { baseSequence: index })
        const { baseOffset } = yield* produce(client, topic, busy)
        for (const id of range(10, 1)) yield* produce(client, topic, from(id), { index })
        expect(yield* produce(client, topic, busy)).toMatchObject({ errorCode: 0, baseOffset })
        expect(remembered(broker).reduce((sum, size = 0) => sum + size)).toBeLessThanOrEqual(32)
        yield* TestClock.adjust("1 minute")
      }
      expect(remembered(broker).slice(0, 6)).toEqual([1, 0, 0, 0, 0, 0])
      expect(remembered(broker).at(-1)).toBe(10)
    }))

  it("with an open transaction are never forgotten, and stop no other from going, whatever the clock does", () => {
    const [states, random] = [range(4).map(() => new ProducerState()), seeded(3)]
    const census = new ProducerCensus(() => states, 32)
    for (const id of range(500)) {
      const nowMs = Math.floor(random() * 1e6)
      states[id % 4].record(from(id, { transactional: id < 8 }), id, nowMs)
      census.grew(1, 0, nowMs)
      expect(states.reduce((sum, { size }) => sum + size, 0)).toBeLessThanOrEqual(32)
    }
    expect(range(8).every((id) => states[id % 4].isOpen(id, 0))).toBe(true)
  })
})

it("aborts are bounded for the broker, at the cost of the partitions that list the most", () => {
  const states = range(5).map(() => new ProducerState())
  const census = new ProducerCensus(() => states, 1000, 100)
  const abort = (state, offset) => {
    state.record(from(1, { transactional: true }), offset, 0)
    state.record(
      buildMarker({ producerId: 1, producerEpoch: 0, coordinatorEpoch: 0, committed: false }, 0),
      offset + 1,
      0
    )
    census.grew(0, 1, 0)
  }
  abort(states[4], 0)
  for (const step of range(1000)) {
    abort(states[step % 4], 2 * step)
    expect(states.reduce((sum, { transactions }) => sum + transactions.abortCount, 0)).toBeLessThanOrEqual(100)
  }
  expect(states.map(({ transactions }) => transactions.completeFrom > 0)).toEqual([true, true, true, true, false])
  const { transactions } = states[0]
  const listed = transactions.abortsIn(transactions.completeFrom, Infinity).map(({ markerOffset }) => markerOffset)
  expect(listed).toEqual(range(250).map((each) => 8 * each + 1).filter((each) => each >= transactions.completeFrom))
})
