import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { InitProducerId } from "../../src/schema/messages/transactions.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { FakeDisk } from "../log/FakeDisk.ts"
import { onFakeDisk, range, seeded } from "../log/support.ts"
import { startBroker } from "../support/broker.ts"
import { batchOf, listOffset, produce, startWithTopic, versionsOf } from "./requests.ts"

const OUT_OF_ORDER = [ErrorCode.OutOfOrderSequenceNumber, -1]

/** Sends two records, and yields the error code and the offset. */
const send = (client, topic, baseSequence, { padding = 0, producerEpoch = 0 } = {}) =>
  Effect.map(
    produce(client, topic, batchOf(["a", "b".repeat(padding)], { producerId: 9, producerEpoch, baseSequence })),
    ({ baseOffset, errorCode }) => [errorCode, baseOffset]
  )

describe("InitProducerId", () => {
  it.effect("never gives an id twice, at any version or after a power cut", () =>
    Effect.gen(function*() {
      const ids = []
      let disk = new FakeDisk()
      for (const version of versionsOf(InitProducerId)) {
        const { client, connect } = yield* startBroker({}, onFakeDisk(disk))
        const ask = (each) => each.call(InitProducerId, {}, version)
        for (const answer of yield* Effect.forEach([client, yield* connect], ask, { concurrency: 2 })) {
          expect(answer).toMatchObject({ errorCode: 0, producerEpoch: 0 })
          ids.push(answer.producerId)
        }
        disk = disk.afterPowerCut(seeded(version))
      }
      expect(new Set(ids).size).toBe(12)
    }))

  it.effect("refuses an empty transactional id, and half of an identity", () =>
    Effect.gen(function*() {
      const { client } = yield* startBroker()
      for (const request of [{ transactionalId: "" }, { producerId: 3 }, { producerEpoch: 0 }]) {
        expect((yield* client.call(InitProducerId, request)).errorCode).toBe(ErrorCode.InvalidRequest)
      }
    }))
})

describe("an idempotent producer", () => {
  it.effect("is held to its sequence and its epoch", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      expect(yield* send(client, topic, 0)).toEqual([0, 0])
      expect(yield* send(client, topic, 3)).toEqual(OUT_OF_ORDER)
      expect(yield* send(client, topic, 2, { producerEpoch: 1 })).toEqual(OUT_OF_ORDER)
      expect(yield* send(client, topic, 0, { producerEpoch: 1 })).toEqual([0, 2])
      expect(yield* send(client, topic, 2)).toEqual([ErrorCode.InvalidProducerEpoch, -1])
    }))

  it.effect("is stored once when its retries race on many connections", () =>
    Effect.gen(function*() {
      const { client, connect, topic } = yield* startWithTopic({ storage: onFakeDisk(new FakeDisk()) })
      const clients = yield* Effect.forEach(range(8), () => connect)
      expect(yield* Effect.forEach(clients, (each) => send(each, topic, 0), { concurrency: 8 }))
        .toEqual(clients.map(() => [0, 0]))
      expect((yield* listOffset(client, topic, -1)).offset).toBe(2)
    }))

  it.effect.each([
    ["a power cut", 0, false],
    ["a stop", 0, true],
    ["a stop that leaves a snapshot", 50_000, true]
  ])("may retry each of its last five batches after %s", ([, padding, isStopped]) =>
    Effect.gen(function*() {
      const disk = new FakeDisk()
      const writeSeven = Effect.gen(function*() {
        const { client, topic } = yield* startWithTopic({ storage: onFakeDisk(disk) })
        for (const count of range(7)) yield* send(client, topic, 2 * count, { padding })
        return topic
      })
      const topic = yield* isStopped ? Effect.scoped(writeSeven) : writeSeven

      const { client } = yield* startBroker({}, onFakeDisk(disk.afterPowerCut(seeded(1))))
      for (const sequence of [4, 6, 8, 10, 12]) expect(yield* send(client, topic, sequence)).toEqual([0, sequence])
      expect(yield* send(client, topic, 2)).toEqual(OUT_OF_ORDER)
      expect((yield* listOffset(client, topic, -1)).offset).toBe(14)
      expect(yield* send(client, topic, 14)).toEqual([0, 14])
    }))

  it.effect("is forgotten after producer.id.expiration.ms without a write, and may then go on anywhere", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic({ settings: { "producer.id.expiration.ms": 10_000 } })
      yield* send(client, topic, 0)
      yield* TestClock.adjust(9000)
      yield* send(client, topic, 2)
      yield* TestClock.adjust(9999)
      expect(yield* send(client, topic, 50)).toEqual(OUT_OF_ORDER)
      yield* TestClock.adjust(1)
      expect(yield* send(client, topic, 50)).toEqual([0, 4])
    }))

  it.effect("that began again after it expired gets its latest offset for a retry, after a restart too", () =>
    Effect.gen(function*() {
      const disk = new FakeDisk()
      const before = yield* startWithTopic({
        settings: { "producer.id.expiration.ms": 1000 },
        storage: onFakeDisk(disk)
      })
      yield* send(before.client, before.topic, 0)
      yield* TestClock.adjust(1000)
      expect(yield* send(before.client, before.topic, 0)).toEqual([0, 2])
      const { client } = yield* startBroker({}, onFakeDisk(disk.afterKill()))
      expect(yield* send(client, before.topic, 0)).toEqual([0, 2])
    }))
})
