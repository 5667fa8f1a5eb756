import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { COMMIT_WAIT_MS_MAX } from "../../src/apis/ListOffsets.ts"
import { ListOffsets, OffsetForLeaderEpoch } from "../../src/schema/messages/records.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { range } from "../log/support.ts"
import { batchOf, listOffset, produce, startWithTopic, versionsOf } from "./requests.ts"
import { startOnSlowDisk } from "./slowDisk.ts"

/** Offsets 0 to 6, in three batches, with times that do not only rise. */
const TIMES = [[100, 300, 200], [250, 900], [400, 900]]

const startWithRecords = Effect.gen(function*() {
  const broker = yield* startWithTopic({ partitions: 2 })
  for (const times of TIMES) {
    const records = times.map((timestamp) => ({ timestamp, key: null, value: null }))
    yield* produce(broker.client, broker.topic, buildBatch(records, { codec: "lz4" }))
  }
  return broker
})

describe("ListOffsets", () => {
  it.effect("serves each special time from the version that brought it", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithRecords
      const lookups = [[-1, 1, 7], [-2, 1, 0], [-3, 7, 4], [-4, 8, 0], [-5, 9, -1], [-6, 11, -1], [-7, Infinity]]
      for (const version of versionsOf(ListOffsets)) {
        for (const [time, since, offset] of lookups) {
          expect(yield* listOffset(client, topic, time, { version }), `${time} in v${version}`).toMatchObject(
            version >= since ? { errorCode: 0, offset } : { errorCode: ErrorCode.UnsupportedVersion, offset: -1 }
          )
        }
      }
    }))

  it.effect.each([0, 2, 5])(
    "finds the first record at or after a time, in a log that starts at %i",
    (start) =>
      Effect.gen(function*() {
        const { client, topic, topics } = yield* startWithRecords
        yield* (yield* topics.byName.get("t").partitions[0].log).deleteBefore(start)
        const times = TIMES.flat()
        for (const time of range(20).map((step) => step * 50)) {
          const offset = times.findIndex((each, index) => index >= start && each >= time)
          expect(yield* listOffset(client, topic, time), `at ${time}`)
            .toMatchObject({ errorCode: 0, offset, timestamp: times[offset] ?? -1 })
        }
        expect((yield* listOffset(client, topic, -2)).offset).toBe(start)
      })
  )

  it.effect("finds only the two ends of an empty partition", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithTopic()
      const found = yield* Effect.forEach([-1, -2, -3, 0], (time) => listOffset(client, topic, time))
      expect(found.map(({ offset }) => offset)).toEqual([0, 0, -1, -1])
    }))

  it.effect("refuses an unknown partition, another leader epoch, and every mention of a repeat", () =>
    Effect.gen(function*() {
      const { client, topic } = yield* startWithRecords
      const asking = (name, ...indexes) => ({
        name,
        partitions: indexes.map((partitionIndex) => ({ partitionIndex, timestamp: -1 }))
      })
      const { topics } = yield* client.call(ListOffsets, {
        topics: [asking("t", 0, 1, 2), asking("u", 1), asking("t", 0)]
      })
      expect(topics.map(({ partitions }) => partitions.map(({ errorCode }) => errorCode))).toEqual([
        [42, 0, 3],
        [3],
        [42]
      ])
      expect((yield* listOffset(client, topic, -1, { currentLeaderEpoch: 1 })).errorCode).toBe(
        ErrorCode.UnknownLeaderEpoch
      )
    }))

  it.effect("does not copy a long name for each of its partitions", () =>
    Effect.gen(function*() {
      const { client } = yield* startWithTopic()
      const partitions = range(20_000).map((partitionIndex) => ({ partitionIndex, timestamp: -1 }))
      const { topics } = yield* client.call(ListOffsets, { topics: [{ name: "n".repeat(30_000), partitions }] })
      expect(topics[0].partitions.filter(({ errorCode }) => errorCode === 3)).toHaveLength(20_000)
    }))

  it.effect("counts a write with acks=1 once it is synced, and answers without it if that takes too long", () =>
    Effect.gen(function*() {
      const { client, syncs, topic, untilParked } = yield* startOnSlowDisk
      yield* produce(client, topic, batchOf(["a"]), { acks: 1 })
      const impatient = yield* Effect.forkChild(listOffset(client, topic, -1))
      yield* untilParked(1)
      yield* TestClock.adjust(COMMIT_WAIT_MS_MAX)
      expect((yield* Fiber.join(impatient)).offset).toBe(1)

      const patient = yield* Effect.forkChild(listOffset(client, topic, -1))
      yield* untilParked(1)
      yield* syncs.open
      expect((yield* Fiber.join(patient)).offset).toBe(2)
    }))
})

describe("OffsetForLeaderEpoch", () => {
  it.effect("ends the only epoch where the log ends, at every version", () =>
    Effect.gen(function*() {
      const { client } = yield* startWithRecords
      const partitions = [
        { partition: 0, currentLeaderEpoch: 0, leaderEpoch: 0 },
        { partition: 0, leaderEpoch: 1 },
        { partition: 0, currentLeaderEpoch: 1, leaderEpoch: 0 },
        { partition: 2, leaderEpoch: 0 }
      ]
      for (const version of versionsOf(OffsetForLeaderEpoch)) {
        const { topics } = yield* client.call(OffsetForLeaderEpoch, { topics: [{ topic: "t", partitions }] }, version)
        expect(topics[0].partitions.map(({ endOffset, errorCode, leaderEpoch }) => [errorCode, leaderEpoch, endOffset]))
          .toEqual([[0, 0, 7], [0, -1, -1], [ErrorCode.UnknownLeaderEpoch, -1, -1], [3, -1, -1]])
      }
    }))
})
