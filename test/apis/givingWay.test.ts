/** Wide work is spread over turns of the event loop. Each test counts how much of it the busiest turn did. */
import { expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { SLICE_OFFSETS_MAX } from "../../src/groups/ask.ts"
import { commitOffsets } from "../../src/groups/state/offsets/commit.ts"
import { Interest } from "../../src/requests/fetch/Interest.ts"
import { forEachInTurns, SLICE_COST, TURN_COST_MAX } from "../../src/runtime/turns.ts"
import { AlterConfigs, DescribeConfigs } from "../../src/schema/messages/cluster.ts"
import { DeleteGroups, OffsetCommit, OffsetDelete, OffsetFetch } from "../../src/schema/messages/groups.ts"
import { Fetch, ListOffsets, Produce } from "../../src/schema/messages/records.ts"
import { CreatePartitions, DeleteTopics, Metadata } from "../../src/schema/messages/topics.ts"
import { GroupCoordinator } from "../../src/services/coordinators.ts"
import { range } from "../log/support.ts"
import { until } from "../support/broker.ts"
import { batchOf, fetchRequest, startWithTopic, wanting } from "./requests.ts"

/** Yields the result of the work, and the most that `count` rose in one turn. */
const watching = (count, work) =>
  Effect.suspend(() => {
    let [before, most, isDone] = [count(), 0, false]
    const look = () => {
      most = Math.max(most, count() - before)
      before = count()
      if (!isDone) setImmediate(look)
    }
    look()
    return Effect.map(work, (result) => {
      isDone = true
      look()
      return { result, most }
    })
  })

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0)
const recordsIn = (topics, name) => () =>
  sum(topics.byName.get(name).partitions.map(({ traffic }) => traffic.recordsInTotal))

it.effect("fifty long jobs share one budget for each turn, and a short one does not wait behind them", () =>
  Effect.gen(function*() {
    let done = 0
    const job = (length) => forEachInTurns(range(length), () => Effect.sync(() => done++), SLICE_COST)
    const short = Effect.map(forEachInTurns(range(9), Effect.succeed, SLICE_COST / 10), () => done)
    const { most, result } = yield* watching(
      () => done,
      Effect.all([...range(50).map(() => job(10)), short], { concurrency: 51 })
    )
    expect(done).toBe(500)
    expect(most).toBeLessThanOrEqual(2 * TURN_COST_MAX / SLICE_COST)
    expect(result.at(-1)).toBe(TURN_COST_MAX / SLICE_COST)
  }))

it.effect("a request that names 20,000 topics looks at a part of them in each turn", () =>
  Effect.gen(function*() {
    const { client, topics } = yield* startWithTopic()
    let lookups = 0
    const get = topics.byName.get.bind(topics.byName)
    topics.byName.get = (name) => (lookups++, get(name))
    const names = range(20_000).map((index) => `unknown-${index}`)
    const resources = names.map((resourceName) => ({
      resourceType: 2,
      resourceName,
      configurationKeys: null,
      configs: []
    }))
    const requests = [
      [DescribeConfigs, { resources }],
      [AlterConfigs, { resources }],
      [Metadata, { topics: names.map((name) => ({ name })), allowAutoTopicCreation: false }],
      [CreatePartitions, { topics: names.map((name) => ({ name, count: 2, assignments: null })) }],
      [DeleteTopics, { topicNames: names }, 5],
      [Fetch, fetchRequest(names.map((name) => wanting({ name }))), 12],
      [ListOffsets, { topics: names.map((name) => ({ name, partitions: [{ partitionIndex: 0, timestamp: -1 }] })) }]
    ]
    for (const [api, body, version] of requests) {
      const before = lookups
      const { most } = yield* watching(() => lookups, client.call(api, body, version))
      expect(lookups - before, api.name).toBeGreaterThanOrEqual(names.length)
      expect(most, api.name).toBeLessThan(names.length / 2)
    }
  }))

it.effect("first writes are made a few in each turn, whether one request brings them or many", () =>
  Effect.gen(function*() {
    const { connect, topic, topics } = yield* startWithTopic({ partitions: 600 })
    const write = (client, indexes) =>
      client.call(Produce, {
        acks: -1,
        timeoutMs: 1000,
        topicData: [{ ...topic, partitionData: indexes.map((index) => ({ index, records: batchOf(["first"]) })) }]
      })
    const clients = yield* Effect.forEach(range(30), () => connect)
    const one = write(clients[0], range(300))
    const many = Effect.forEach(clients, (each, at) => write(each, range(10, 300 + 10 * at)), { concurrency: 30 })
    for (const writing of [one, many]) {
      expect((yield* watching(recordsIn(topics, "t"), writing)).most).toBeLessThanOrEqual(16)
    }
    expect(recordsIn(topics, "t")()).toBe(600)
  }))

const commitOf = (groupId, topics) => ({
  groupId,
  generationId: -1,
  memberId: "",
  instanceId: null,
  retentionTimeMs: -1,
  topics: topics.map(([name, indexes]) => ({
    name,
    partitions: indexes.map((partitionIndex) => ({
      partitionIndex,
      committedOffset: partitionIndex,
      committedLeaderEpoch: -1,
      committedMetadata: ""
    }))
  }))
})

const GROUP_IDS = range(10_000).map((index) => `group-${index}`)

for (
  const [api, body, version] of [[DeleteTopics, { topicNames: ["t"] }, 5], [DeleteGroups, { groupIds: GROUP_IDS }]]
) {
  it.effect(`${api.name} erases the offsets of 10,000 groups a part in each turn`, () =>
    Effect.gen(function*() {
      const { client, services, topics } = yield* startWithTopic()
      const { prepare, shardOf, submit } = Context.get(services, GroupCoordinator)
      yield* prepare
      const tickets = yield* Effect.forEach(
        GROUP_IDS,
        (id) =>
          submit(shardOf(id), (shard, reply) => reply(commitOffsets(shard, commitOf(id, [["t", [0]]]), { version: 8 })))
      )
      yield* Effect.forEach(tickets, ({ answer }) => answer)

      const stored = recordsIn(topics, "__consumer_offsets")
      const erasing = Effect.andThen(client.call(api, body, version), until(() => stored() === 2 * GROUP_IDS.length))
      expect((yield* watching(stored, erasing)).most).toBeLessThan(GROUP_IDS.length / 4)
    }))
}

it.effect("a wide commit and a wide deletion are decided in slices, and answered in the shape of their request", () =>
  Effect.gen(function*() {
    const count = 3 * SLICE_OFFSETS_MAX
    const { client, topics } = yield* startWithTopic({ partitions: count })
    yield* client.call(OffsetCommit, commitOf("g", [["t", [0]]]), 8)
    const request = commitOf("g", [["t", range(count)], ["unknown", [0]], ["t", []]])
    const answered = request.topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode: name === "t" ? 0 : 3 }))
    }))
    const committed = Effect.map(
      client.call(OffsetFetch, { groupId: "g", topics: null }, 7),
      (found) => found.topics.flatMap(({ partitions }) => partitions.map(({ committedOffset }) => committedOffset))
    )
    for (const [api, version, left] of [[OffsetCommit, 8, range(count)], [OffsetDelete, 0, []]]) {
      const { most, result } = yield* watching(
        recordsIn(topics, "__consumer_offsets"),
        client.call(api, request, version)
      )
      expect(result.topics.map(({ name, partitions }) => ({ name, partitions }))).toEqual(answered)
      expect(most).toBeLessThanOrEqual(SLICE_OFFSETS_MAX)
      expect(yield* committed).toEqual(left)
    }
  }))

it.effect("a fetch session does not keep a topic that was deleted while it was read", () =>
  Effect.gen(function*() {
    const { topic, topics } = yield* startWithTopic()
    const interest = new Interest()
    interest.update({ topics: [wanting(topic)], forgottenTopicsData: [] })
    const [[wanted], [partition]] = [interest.due, topics.byName.get("t").partitions]
    yield* topics.remove(partition.topic)
    interest.watch(wanted, partition)
    expect(wanted.watched).toBeUndefined()
  }))
