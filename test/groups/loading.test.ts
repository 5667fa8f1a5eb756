/** What the coordinator makes of the records that it finds in the offsets topic. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { WINDOW_BYTES } from "../../src/coordinators/shardLog.ts"
import { encodeGroupRecord } from "../../src/schema/GroupRecord.ts"
import { OFFSETS_TOPIC } from "../../src/schema/internalTopics.ts"
import { FindCoordinator } from "../../src/schema/messages/groups.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { NO_UUID } from "../../src/schema/wire/types.ts"
import { startBroker, until } from "../support/broker.ts"
import { createTopic, WireGroup } from "./WireGroup.ts"

const SEGMENT_BYTES = 2 ** 20
const PARTITIONS = 3000

/** The offsets topic has one partition, which the coordinator has not yet loaded. */
const start = Effect.gen(function*() {
  const { client, topics } = yield* startBroker({
    "offsets.topic.num.partitions": 1,
    "offsets.topic.segment.bytes": SEGMENT_BYTES
  })
  yield* Effect.promise(() => createTopic(client, "t", PARTITIONS))
  yield* client.call(FindCoordinator, { coordinatorKeys: ["g"] })
  const [partition] = topics.byName.get(OFFSETS_TOPIC).partitions
  const store = (records) => partition.append(buildBatch(records.map((record) => ({ ...record, timestamp: 0 }))))
  return { group: new WireGroup(client), log: yield* partition.log, store }
})

/** A null offset makes a tombstone. */
const commitOf = (partition: number, offset: number | null, metadata = "") => {
  const value = { offset, metadata, leaderEpoch: -1, committedAtMs: 0, expiresAtMs: -1, topicId: NO_UUID }
  return encodeGroupRecord({
    _tag: "Offset",
    groupId: "g",
    topic: "t",
    partition,
    value: offset === null ? null : value
  })
}

const everyPartition = <A>(make: (partition: number) => A) => Array.from({ length: PARTITIONS }, (_, at) => make(at))

it.effect("takes the last record of each key, in a log that is longer than it reads at once", () =>
  Effect.gen(function*() {
    const { group, log, store } = yield* start
    yield* store(everyPartition((partition) => commitOf(partition, 1)))
    const filler = Array(30).fill(commitOf(0, 2, "x".repeat(30_000)))
    while (log.sizeBytes < WINDOW_BYTES + SEGMENT_BYTES) yield* store(filler)
    const ofAnotherType = { key: Uint8Array.of(0, 99), value: Uint8Array.of(1) }
    yield* store([commitOf(1, 8), commitOf(1, 3), ofAnotherType, commitOf(PARTITIONS - 1, null)])
    expect(yield* Effect.promise(() => group.committed())).toEqual([2, 3, ...Array(PARTITIONS - 3).fill(1)])
  }))

it.effect.each([
  { name: "no key", record: { ...commitOf(0, 1), key: null } },
  { name: "a value that is cut short", record: { ...commitOf(0, 1), value: Uint8Array.of(0, 4, 0) } },
  { name: "a later version", record: { ...commitOf(0, 1), value: Uint8Array.of(0, 5) } }
])("refuses a partition's groups, and stays up, if a record has $name", ({ record }) =>
  Effect.gen(function*() {
    const { group, store } = yield* start
    yield* store([record])
    expect(yield* Effect.promise(() => group.commit([1]))).toBe(ErrorCode.CoordinatorNotAvailable)
    yield* TestClock.adjust("1 second")
    expect((yield* Effect.promise(() => group.join())).errorCode).toBe(ErrorCode.CoordinatorNotAvailable)
  }))

it.effect("has little more than a segment to read once the topic is compacted", () =>
  Effect.gen(function*() {
    const { group, log, store } = yield* start
    let offset = 0
    while (log.sizeBytes < 3 * SEGMENT_BYTES) {
      offset++
      yield* store(everyPartition((partition) => commitOf(partition, offset)))
    }
    yield* TestClock.adjust("15 seconds")
    yield* until(() => log.cleaned.upTo > 0)
    expect(log.sizeBytes).toBeLessThan(1.2 * SEGMENT_BYTES)
    expect(yield* Effect.promise(() => group.committed())).toEqual(everyPartition(() => offset))
  }))
