import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { DescribeLogDirs } from "../../../src/schema/messages/cluster.ts"
import { DeleteRecords, DescribeProducers } from "../../../src/schema/messages/records.ts"
import {
  CreatePartitions,
  CreateTopics,
  DescribeTopicPartitions,
  ListPartitionReassignments
} from "../../../src/schema/messages/topics.ts"
import { ErrorCode } from "../../../src/schema/wire/ErrorCode.ts"
import { batchOf, onDisk, startAdmin } from "./support.ts"

const { InvalidPartitions, InvalidReplicaAssignment, InvalidRequest, InvalidTopic, None, UnknownTopicOrPartition } =
  ErrorCode
const INTERNAL = "__consumer_offsets"

const startWithInternalTopic = (settings = {}) =>
  Effect.tap(startAdmin(settings), ({ topics }) => topics.create({ name: INTERNAL, partitionCount: 1, overrides: {} }))

describe("CreatePartitions", () => {
  const assigned = (...lists) => ({ assignments: lists.map((brokerIds) => ({ brokerIds })) })

  it.effect.each([0, 1, 2, 3])(
    "adds partitions that take writes at once and outlive a restart, at version %i",
    (version) =>
      Effect.gen(function*() {
        const settings = yield* onDisk
        yield* Effect.scoped(Effect.gen(function*() {
          const { client, produce } = yield* startAdmin(settings)
          for (const growth of [{ count: 3 }, { count: 5, ...assigned([1], [1]) }]) {
            const { results } = yield* client.call(
              CreatePartitions,
              { topics: [{ name: "orders", ...growth }] },
              version
            )
            expect(results).toEqual([{ name: "orders", errorCode: None, errorMessage: null }])
          }
          expect((yield* produce(batchOf(1), "orders", 4)).baseOffset).toBe(0)
        }))
        expect((yield* (yield* startAdmin(settings)).produce(batchOf(1), "orders", 4)).baseOffset).toBe(1)
      })
  )

  it.effect.each([
    [{ count: 2 }, InvalidPartitions],
    [{ count: -1 }, InvalidPartitions],
    [{ count: 2 ** 31 - 1 }, ErrorCode.PolicyViolation],
    [{ count: 4, ...assigned([1]) }, InvalidReplicaAssignment],
    [{ count: 3, ...assigned([2]) }, InvalidReplicaAssignment],
    [{ count: 3, ...assigned([1, 1]) }, InvalidReplicaAssignment],
    [{ count: 3, ...assigned([]) }, InvalidReplicaAssignment],
    [{ count: 3, name: "absent" }, UnknownTopicOrPartition],
    [{ count: 3, name: INTERNAL }, InvalidTopic]
  ])("refuses %j", ([growth, errorCode]) =>
    Effect.gen(function*() {
      const { client, topics } = yield* startWithInternalTopic()
      expect((yield* client.call(CreatePartitions, { topics: [{ name: "orders", ...growth }] })).results).toMatchObject(
        [{ errorCode }]
      )
      expect([...topics.byName.values()].map(({ partitions }) => partitions.length)).toEqual([2, 1])
    }))

  it.effect("changes nothing when asked to validate, or asked twice", () =>
    Effect.gen(function*() {
      const { client, topics } = yield* startAdmin()
      const growth = { name: "orders", count: 3 }
      expect((yield* client.call(CreatePartitions, { topics: [growth], validateOnly: true })).results).toMatchObject([{
        errorCode: None
      }])
      expect((yield* client.call(CreatePartitions, { topics: [growth, growth] })).results).toMatchObject([{
        errorCode: InvalidRequest
      }])
      expect(topics.byName.get("orders").partitions).toHaveLength(2)
    }))
})

it.effect("a replication factor that cannot be met is refused, given or by default", () =>
  Effect.gen(function*() {
    const { client } = yield* startAdmin({ "default.replication.factor": 3 })
    const topics = [2, -1, 1].map((replicationFactor, index) => ({ name: `t${index}`, replicationFactor }))
    expect((yield* client.call(CreateTopics, { topics })).topics.map(({ errorCode }) => errorCode))
      .toEqual([ErrorCode.InvalidReplicationFactor, ErrorCode.InvalidReplicationFactor, None])
  }))

describe("DeleteRecords", () => {
  const deleteBefore = (client, offset, name = "orders", partitionIndex = 0, version?) =>
    Effect.map(
      client.call(DeleteRecords, { topics: [{ name, partitions: [{ partitionIndex, offset }] }] }, version),
      ({ topics: [{ partitions: [{ errorCode, lowWatermark }] }] }) => [errorCode, lowWatermark]
    )

  it.effect.each([0, 1, 2])(
    "moves the start forward only, even into a batch, and for good, at version %i",
    (version) =>
      Effect.gen(function*() {
        const settings = yield* onDisk
        yield* Effect.scoped(Effect.gen(function*() {
          const { client, produce } = yield* startAdmin(settings)
          yield* produce(batchOf(10))
          expect(yield* deleteBefore(client, 4, "orders", 0, version)).toEqual([None, 4])
          expect(yield* deleteBefore(client, 2, "orders", 0, version)).toEqual([None, 4])
        }))
        const { client, produce, startOffset } = yield* startAdmin(settings)
        expect(yield* startOffset()).toBe(4)
        expect(yield* deleteBefore(client, -1)).toEqual([None, 10])
        expect(yield* produce(batchOf(1))).toMatchObject({ baseOffset: 10, logStartOffset: 10 })
      })
  )

  it.effect("still knows a producer whose records are gone, after a restart", () =>
    Effect.gen(function*() {
      const settings = yield* onDisk
      const batch = batchOf(3, {}, { producerId: 7, producerEpoch: 0, baseSequence: 0 })
      yield* Effect.scoped(Effect.gen(function*() {
        const { client, produce } = yield* startAdmin(settings)
        yield* produce(batch)
        expect(yield* deleteBefore(client, -1)).toEqual([None, 3])
      }))
      expect(yield* (yield* startAdmin(settings)).produce(batch)).toMatchObject({ errorCode: None, baseOffset: 0 })
    }))

  it.effect.each([
    [[4], ErrorCode.OffsetOutOfRange],
    [[-2], ErrorCode.OffsetOutOfRange],
    [[0, "absent"], UnknownTopicOrPartition],
    [[0, "orders", 2], UnknownTopicOrPartition],
    [[0, "orders", -1], UnknownTopicOrPartition],
    [[0, "table"], ErrorCode.PolicyViolation],
    [[0, INTERNAL], InvalidTopic]
  ])("refuses %j", ([asked, errorCode]) =>
    Effect.gen(function*() {
      const { client, create, produce, startOffset } = yield* startWithInternalTopic()
      yield* create("table", 1, { "cleanup.policy": "compact" })
      yield* produce(batchOf(3))
      expect(yield* deleteBefore(client, ...asked)).toEqual([errorCode, -1])
      expect(yield* startOffset()).toBe(0)
    }))
})

describe("DescribeTopicPartitions", () => {
  const named = (...names) => names.map((name) => ({ name }))

  it.effect.each([[1, 6], [2, 3], [4, 2], [2000, 2], [0, 6]])(
    "gives each partition once, in order, with a limit of %i in %i pages",
    ([responsePartitionLimit, pageCount]) =>
      Effect.gen(function*() {
        const { client, create } = yield* startAdmin({ "max.request.partition.size.limit": 5 })
        yield* create("z", 1)
        yield* create("a", 3)
        const pages = []
        let cursor = null
        do {
          const page = yield* client.call(DescribeTopicPartitions, { topics: [], responsePartitionLimit, cursor })
          pages.push(page.topics.flatMap(({ name, partitions }) => partitions.map((it) => name + it.partitionIndex)))
          cursor = page.nextCursor
        } while (cursor !== null)
        expect(pages.flat()).toEqual(["a0", "a1", "a2", "orders0", "orders1", "z0"])
        expect(pages).toHaveLength(pageCount)
      })
  )

  it.effect("names the leader, creates nothing, and refuses a cursor that fits no topic asked for", () =>
    Effect.gen(function*() {
      const { client, topics } = yield* startAdmin({ "node.id": 5 })
      const ask = (names, cursor = null) =>
        Effect.map(client.call(DescribeTopicPartitions, { topics: named(...names), cursor }), (body) => body.topics)
      const led = { leaderId: 5, replicaNodes: [5], isrNodes: [5] }
      expect(yield* ask(["orders", "absent", "a/b", "orders"])).toMatchObject([
        { name: "a/b", errorCode: InvalidTopic },
        { name: "absent", errorCode: UnknownTopicOrPartition },
        { name: "orders", errorCode: None, topicId: topics.byName.get("orders").id, partitions: [led, led] }
      ])
      expect(topics.byName.size).toBe(1)
      for (const cursor of [{ topicName: "other", partitionIndex: 0 }, { topicName: "orders", partitionIndex: -1 }]) {
        expect(yield* ask(["orders"], cursor)).toMatchObject([{ errorCode: InvalidRequest }])
      }
    }))
})

describe("DescribeLogDirs", () => {
  it.effect.each([1, 2, 3, 4, 5])(
    "gives the size of each partition that exists, once, at version %i",
    (version) =>
      Effect.gen(function*() {
        const settings = yield* onDisk
        const { client, produce } = yield* startAdmin(settings)
        const batch = batchOf(5)
        yield* produce(batch, "orders", 1)
        const sizes = [{ partitionIndex: 0, partitionSize: 0 }, { partitionIndex: 1, partitionSize: batch.length }]
        const { results } = yield* client.call(DescribeLogDirs, { topics: null }, version)
        expect(results).toMatchObject([{
          logDir: settings["log.dir"],
          topics: [{ name: "orders", partitions: sizes }]
        }])
        expect(results[0].usableBytes > 0 && results[0].totalBytes >= results[0].usableBytes).toBe(version >= 4)

        const topics = [{ topic: "orders", partitions: [1, 1, 9, -1] }, { topic: "absent", partitions: [0] }]
        expect((yield* client.call(DescribeLogDirs, { topics: [...topics, ...topics] }, version)).results[0].topics)
          .toMatchObject([{ name: "orders", partitions: [sizes[1]] }])
      })
  )

  it.effect("names no folder when the records are in memory", () =>
    Effect.gen(function*() {
      const { client } = yield* startAdmin()
      expect((yield* client.call(DescribeLogDirs, { topics: [] })).results).toMatchObject([{
        logDir: "memory",
        totalBytes: -1,
        topics: []
      }])
    }))
})

it.effect("DescribeProducers lists a partition's idempotent producers", () =>
  Effect.gen(function*() {
    const { client, produce } = yield* startAdmin()
    yield* produce(batchOf(2))
    yield* produce(batchOf(3, { timestamp: 44 }, { producerId: 7, producerEpoch: 2, baseSequence: 0 }))
    const asked = [["orders", [0, 1, 0, 2]], ["absent", [0]], ["a/b", [0]]]
    const { topics } = yield* client.call(DescribeProducers, {
      topics: asked.map(([name, partitionIndexes]) => ({ name, partitionIndexes }))
    })
    const producer = { producerId: 7, producerEpoch: 2, lastSequence: 2, lastTimestamp: 44, currentTxnStartOffset: -1 }
    expect(topics.map(({ partitions }) => partitions)).toMatchObject([
      [
        { errorCode: None, activeProducers: [producer] },
        { errorCode: None, activeProducers: [] },
        { errorCode: UnknownTopicOrPartition }
      ],
      [{ errorCode: UnknownTopicOrPartition }],
      [{ errorCode: InvalidTopic }]
    ])
  }))

it.effect("ListPartitionReassignments finds nothing moving", () =>
  Effect.gen(function*() {
    const { client } = yield* startAdmin()
    expect(yield* client.call(ListPartitionReassignments, { topics: [{ name: "orders", partitionIndexes: [0] }] }))
      .toMatchObject({ errorCode: None, topics: [] })
  }))
