import { assert, describe, it } from "@effect/vitest"
import { STATE_BYTES_MAX } from "../../src/groups/state/Group.ts"
import { deleteOffsets } from "../../src/groups/state/offsets/stored.ts"
import { deleteGroup } from "../../src/groups/state/removal.ts"
import { nextDeadline } from "../../src/groups/state/upkeep.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { Rig } from "./Rig.ts"

const MINUTE_MS = 60_000
const LONG_SESSION = { sessionTimeoutMs: 30 * MINUTE_MS }

const setUp = () => {
  const rig = new Rig({ "offsets.retention.minutes": 10, "offsets.retention.check.interval.ms": MINUTE_MS })
  rig.putTopic("t", 2)
  rig.putTopic("u", 2)
  return rig
}

const soleMember = (rig, fields) => {
  const member = rig.join(fields).answer
  rig.sync(member)
  return member
}

describe("committing", () => {
  it("is for current members only, while there are any", () => {
    const rig = setUp()
    assert.strictEqual(rig.commit(1, { generationId: 1 }), ErrorCode.GroupIdNotFound)
    assert.strictEqual(rig.commit(1, { generationId: 1, version: 8 }), ErrorCode.IllegalGeneration)
    const member = rig.join().answer
    assert.strictEqual(rig.commit(1, member), ErrorCode.RebalanceInProgress)
    rig.sync(member)
    assert.strictEqual(rig.commit(1), ErrorCode.UnknownMemberId)
    assert.strictEqual(rig.commit(1, { ...member, generationId: 0 }), ErrorCode.IllegalGeneration)
    assert.strictEqual(rig.committed(), -1)
    // A member saves its place before it joins again.
    rig.join()
    assert.deepStrictEqual([rig.commit(5, member), rig.committed()], [ErrorCode.None, 5])
  })

  it("refuses unknown partitions and long metadata", () => {
    const rig = setUp()
    for (const partition of [-1, 2]) assert.strictEqual(rig.commit(1, { partition }), ErrorCode.UnknownTopicOrPartition)
    assert.strictEqual(rig.commit(1, { metadata: "x".repeat(4097) }), ErrorCode.OffsetMetadataTooLarge)
    assert.strictEqual(rig.state, "Dead")
    assert.strictEqual(rig.commit(1, { metadata: "x".repeat(4096) }), ErrorCode.None)
  })

  it("still moves offsets when the broker has no room for new ones", () => {
    const rig = setUp()
    rig.commit(1)
    rig.world.shards.add({ pending: { groupCount: 0 }, groups: new Map(), bytes: STATE_BYTES_MAX })
    assert.strictEqual(rig.commit(2, { partition: 1 }), ErrorCode.InvalidCommitOffsetSize)
    assert.strictEqual(rig.commit(2), ErrorCode.None)
  })

  it("leaves no trace of a commit that was not stored, and does not disturb a rebalance", () => {
    const rig = setUp()
    const member = soleMember(rig)
    rig.commit(1, member)
    const joining = rig.join()
    rig.isDiskFull = true
    assert.strictEqual(rig.commit(2, member), ErrorCode.CoordinatorNotAvailable)
    rig.commit(2, { groupId: "new" })
    assert.deepStrictEqual([rig.committed(), joining.answer, [...rig.shard.groups.keys()]], [1, undefined, ["g"]])
  })
})

describe("expiry", () => {
  const expectExpiry = (rig, afterMs, where) => {
    rig.pass(afterMs - 1)
    assert.notStrictEqual(rig.committed(where), -1)
    rig.pass(MINUTE_MS)
    assert.strictEqual(rig.committed(where), -1)
  }

  it("counts from the commit where there never were members, and then sleeps", () => {
    const rig = setUp()
    rig.commit(1)
    expectExpiry(rig, 10 * MINUTE_MS)
    assert.deepStrictEqual([rig.state, nextDeadline(rig.shard)], ["Dead", Infinity])
  })

  it("keeps what members read, and counts from when the last of them left", () => {
    const rig = setUp()
    const member = soleMember(rig, LONG_SESSION)
    rig.commit(1, member)
    rig.commit(1, { ...member, topic: "u" })
    expectExpiry(rig, 10 * MINUTE_MS, { topic: "u" })
    rig.leave(member)
    rig.restart()
    expectExpiry(rig, 10 * MINUTE_MS)
    assert.strictEqual(rig.state, "Dead")
  })

  it("keeps everything for members whose subscriptions it cannot read", () => {
    const rig = setUp()
    rig.commit(1, { ...soleMember(rig, { ...LONG_SESSION, protocolType: "connect" }), topic: "u" })
    rig.pass(20 * MINUTE_MS)
    assert.strictEqual(rig.committed({ topic: "u" }), 1)
  })

  it("obeys an old client's own retention time, across a restart", () => {
    const rig = setUp()
    rig.commit(1, { retentionTimeMs: 2 * MINUTE_MS, version: 2 })
    rig.restart()
    expectExpiry(rig, 2 * MINUTE_MS)
  })

  it("forgets the offsets of a deleted topic, even if it is created again unseen", () => {
    const rig = setUp()
    rig.commit(1)
    rig.world.topicsByName.delete("t")
    rig.putTopic("t", 2)
    assert.strictEqual(rig.committed(), -1)
    rig.restart()
    rig.compact()
    assert.deepStrictEqual(rig.log, [])
  })
})

describe("deleting", () => {
  const deleteOffset = (rig, name) => {
    const topics = [{ name, partitions: [{ partitionIndex: 0 }] }]
    const answer = rig.ask((shard) => deleteOffsets(shard, { groupId: "g", topics }))
    return answer.errorCode || answer.topics[0].partitions[0].errorCode
  }

  it.each([
    ["classic", (rig) => soleMember(rig)],
    ["consumer", (rig) => rig.beat({ memberId: "a", subscribedTopicNames: [], subscribedTopicRegex: "t" })]
  ])("removes only offsets that no %s member reads", (_, join) => {
    const rig = setUp()
    rig.commit(1)
    rig.commit(1, { topic: "u" })
    join(rig)
    assert.deepStrictEqual([deleteOffset(rig, "t"), deleteOffset(rig, "u")], [ErrorCode.GroupSubscribedToTopic, 0])
    assert.deepStrictEqual([rig.committed(), rig.committed({ topic: "u" })], [1, -1])
    assert.strictEqual(rig.ask((shard) => deleteGroup(shard, "g")), ErrorCode.NonEmptyGroup)
  })

  it("keeps a group whose last offset is deleted, until it is deleted itself", () => {
    const rig = setUp()
    rig.commit(1)
    deleteOffset(rig, "t")
    assert.strictEqual(rig.ask((shard) => deleteGroup(shard, "g")), ErrorCode.None)
    assert.strictEqual(deleteOffset(rig, "t"), ErrorCode.GroupIdNotFound)
    rig.compact()
    assert.deepStrictEqual(rig.log, [])
  })
})
