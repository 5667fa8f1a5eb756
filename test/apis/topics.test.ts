import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { TOPICS_PER_REQUEST_MAX } from "../../src/apis/CreateTopics.ts"
import { CreateTopics, DeleteTopics } from "../../src/schema/messages/topics.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { NO_UUID } from "../../src/schema/wire/types.ts"
import { range } from "../log/support.ts"
import { startBroker } from "../support/broker.ts"
import { batchOf, createTopic, fetchOne, produce, startWithTopic, STRANGE_ID, versionsOf } from "./requests.ts"

const codesOf = (results) => results.map(({ errorCode }) => errorCode)
const assigned = (...pairs) => ({
  assignments: pairs.map(([partitionIndex, ...brokerIds]) => ({ partitionIndex, brokerIds }))
})

describe("CreateTopics", () => {
  it.effect("takes -1 for the broker's defaults, at every version", () =>
    Effect.gen(function*() {
      const { client, topics } = yield* startBroker({ "num.partitions": 4 })
      for (const version of versionsOf(CreateTopics)) {
        const name = `v${version}`
        const asked = { name, configs: [{ name: "retention.ms", value: "5000" }] }
        const { topics: [created] } = yield* client.call(CreateTopics, { topics: [asked] }, version)
        const { id, partitions, settings } = topics.byName.get(name)
        expect([created.errorCode, partitions.length, settings["retention.ms"]]).toEqual([0, 4, 5000])
        expect(created.topicId).toBe(version >= 7 ? id : NO_UUID)
        if (version < 5) continue
        expect(created).toMatchObject({ numPartitions: 4, replicationFactor: 1 })
        expect(created.configs).toContainEqual(expect.objectContaining({ ...asked.configs[0], configSource: 1 }))
      }
    }))

  it.effect.each([
    ["a name that is taken, before any other fault", { name: "a.b", numPartitions: 0 }, ErrorCode.TopicAlreadyExists],
    ["a name that collides", { name: "a_b" }, ErrorCode.InvalidTopic],
    ["an empty name", { name: "" }, ErrorCode.InvalidTopic],
    ["the name ..", { name: ".." }, ErrorCode.InvalidTopic],
    ["a name with a slash", { name: "a/b" }, ErrorCode.InvalidTopic],
    ["a name with a line break at its end", { name: "a\n" }, ErrorCode.InvalidTopic],
    ["a name of 250 characters", { name: "n".repeat(250) }, ErrorCode.InvalidTopic],
    ["an internal topic", { name: "__transaction_state", numPartitions: 60_000 }, ErrorCode.InvalidRequest],
    ["no partitions", { numPartitions: 0 }, ErrorCode.InvalidPartitions],
    ["2 billion partitions", { numPartitions: 2 ** 31 - 1 }, ErrorCode.PolicyViolation],
    ["no replicas", { replicationFactor: 0 }, ErrorCode.InvalidReplicationFactor],
    ["two replicas", { replicationFactor: 2 }, ErrorCode.InvalidReplicationFactor],
    ["a count beside an assignment", { numPartitions: 1, ...assigned([0, 1]) }, ErrorCode.InvalidRequest],
    ["an assignment to another broker", assigned([0, 2]), ErrorCode.InvalidReplicaAssignment],
    ["an assignment with a gap", assigned([0, 1], [2, 1]), ErrorCode.InvalidReplicaAssignment],
    ["an unknown setting", { configs: [{ name: "__proto__", value: "1" }] }, ErrorCode.InvalidConfig],
    ["a wrong value", { configs: [{ name: "retention.ms", value: "soon" }] }, ErrorCode.InvalidConfig],
    ["a null value", { configs: [{ name: "retention.ms", value: null }] }, ErrorCode.InvalidConfig]
  ])("refuses %s, and creates the next topic", ([, fields, errorCode]) =>
    Effect.gen(function*() {
      const { client, topics } = yield* startBroker()
      yield* createTopic(client, "a.b")
      const asked = [{ name: "bad", ...fields }, { name: "good", ...assigned([1, 1], [0, 1]) }]
      expect((yield* client.call(CreateTopics, { topics: asked })).topics).toMatchObject([
        { errorCode, errorMessage: expect.any(String) },
        { errorCode: 0, numPartitions: 2 }
      ])
      expect([...topics.byName.keys()]).toEqual(["a.b", "good"])
    }))

  it.effect("creates nothing for a name given twice, a validation, or too many topics", () =>
    Effect.gen(function*() {
      const { client, topics } = yield* startBroker()
      const codesFor = (names, validateOnly = false) =>
        Effect.map(
          client.call(CreateTopics, { topics: names.map((name) => ({ name })), validateOnly }),
          (answer) => [...new Set(codesOf(answer.topics))]
        )
      expect(yield* codesFor(["a", "a"])).toEqual([ErrorCode.InvalidRequest])
      expect(yield* codesFor(["a", "?"], true)).toEqual([0, ErrorCode.InvalidTopic])
      expect(yield* codesFor(range(TOPICS_PER_REQUEST_MAX + 1).map(String))).toEqual([ErrorCode.PolicyViolation])
      expect(topics.byName.size).toBe(0)
    }))

  it.effect("fills max.partitions exactly, and has the room again after a deletion", () =>
    Effect.gen(function*() {
      const { client } = yield* startWithTopic({ partitions: 3, settings: { "max.partitions": 5 } })
      const topics = [{ name: "a", numPartitions: 3 }, { name: "b", numPartitions: 2 }]
      expect(codesOf((yield* client.call(CreateTopics, { topics })).topics)).toEqual([ErrorCode.PolicyViolation, 0])
      yield* client.call(DeleteTopics, { topics: [{ name: "t" }] })
      expect((yield* client.call(CreateTopics, { topics })).topics[0].errorCode).toBe(0)
    }))
})

describe("DeleteTopics", () => {
  it.effect("deletes by name at every version, and then no longer knows the name", () =>
    Effect.gen(function*() {
      const { client } = yield* startBroker()
      for (const version of versionsOf(DeleteTopics)) {
        yield* createTopic(client, "t")
        const remove = client.call(DeleteTopics, { topics: [{ name: "t" }], topicNames: ["t"] }, version)
        expect((yield* remove).responses).toMatchObject([{ name: "t", errorCode: 0 }])
        expect((yield* remove).responses).toMatchObject([{ name: "t", errorCode: ErrorCode.UnknownTopicOrPartition }])
      }
    }))

  it.effect("leaves nothing to a new topic of the same name: not its id, its records or its producers", () =>
    Effect.gen(function*() {
      const { client, topic: old } = yield* startWithTopic()
      const batch = batchOf(["a"], { producerId: 1, producerEpoch: 0, baseSequence: 0 })
      yield* produce(client, old, batchOf(["first"]))
      yield* produce(client, old, batch)
      expect((yield* client.call(DeleteTopics, { topics: [{ topicId: old.topicId }] })).responses)
        .toMatchObject([{ ...old, errorCode: 0 }])

      const topic = yield* createTopic(client, "t")
      expect((yield* produce(client, old, batch)).errorCode).toBe(ErrorCode.UnknownTopicId)
      expect((yield* fetchOne(client, old)).errorCode).toBe(ErrorCode.UnknownTopicId)
      expect(yield* produce(client, topic, batch)).toMatchObject({ errorCode: 0, baseOffset: 0 })
    }))

  it.effect("refuses an unknown id, both or neither of name and id, a repeat and an internal topic", () =>
    Effect.gen(function*() {
      const { client, topic, topics } = yield* startWithTopic()
      yield* topics.create({ name: "__transaction_state", partitionCount: 1, overrides: {} })
      const asked = [{ topicId: STRANGE_ID }, topic, {}, { name: "t" }, { name: "t" }, { name: "__transaction_state" }]
      expect(codesOf((yield* client.call(DeleteTopics, { topics: asked })).responses))
        .toEqual([ErrorCode.UnknownTopicId, ...Array(4).fill(ErrorCode.InvalidRequest)])
      expect(topics.byName.size).toBe(2)
    }))

  it.effect("follows delete.topic.enable, with a code that the version knows", () =>
    Effect.gen(function*() {
      const { client, topics } = yield* startWithTopic({ settings: { "delete.topic.enable": false } })
      for (const [version, errorCode] of [[2, ErrorCode.InvalidRequest], [3, ErrorCode.TopicDeletionDisabled]]) {
        expect(codesOf((yield* client.call(DeleteTopics, { topicNames: ["t"] }, version)).responses)).toEqual([
          errorCode
        ])
      }
      expect(topics.byName.has("t")).toBe(true)
    }))
})
