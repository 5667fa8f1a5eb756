import { assert, describe, it } from "@effect/vitest"
import { CLASSIC_GROUP_BYTES_MAX, ID_LENGTH_MAX, MEMBERS_MAX, PROTOCOLS_MAX } from "../../src/groups/state/Group.ts"
import { hangUp } from "../../src/groups/state/upkeep.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { bytesOf, REBALANCE_MS, Rig, SESSION_MS, textOf } from "./Rig.ts"

const offering = (...names) => ({ protocols: names.map((name) => ({ name, metadata: bytesOf(name) })) })

/** A stable group of two, with shares "A" and "B". The first leads. */
const pair = (rig, first = {}, second = {}) => {
  const { memberId } = rig.join(first).answer
  const joining = rig.join(second)
  const a = { ...first, ...rig.join({ ...first, memberId }).answer }
  const b = { ...second, ...joining.answer }
  rig.sync(a, { [a.memberId]: "A", [b.memberId]: "B" })
  rig.sync(b)
  return [a, b]
}

/** Lets time pass while these members heartbeat. */
const keepAlive = (rig, ms, ...members) => {
  for (let left = ms; left > 0; left -= 1000) {
    for (const member of members) rig.heartbeat(member)
    rig.pass(Math.min(left, 1000))
  }
}

describe("joining", () => {
  it("gives an id first from version 4, and forgets one that is not used", () => {
    const rig = new Rig()
    const { errorCode, memberId } = rig.join({ version: 4 }).answer
    assert.strictEqual(errorCode, ErrorCode.MemberIdRequired)
    assert.match(memberId, /^client-\w{8}-\w{4}-\w{4}-\w{4}-\w{12}$/)
    rig.pass(SESSION_MS)
    assert.strictEqual(rig.state, "Dead")
    assert.strictEqual(rig.join({ version: 4, memberId }).answer.errorCode, ErrorCode.UnknownMemberId)
  })

  it("holds a rebalance for a member that has only been given its id", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    rig.join({ version: 4 })
    const joins = [rig.join(a), rig.join(b)]
    rig.pass(SESSION_MS - 1)
    assert.isUndefined(joins[0].answer)
    rig.pass(1)
    assert.deepStrictEqual(joins.map(({ answer }) => answer.generationId), [3, 3])
  })

  it.each([
    ["an empty group id", { groupId: "" }, ErrorCode.InvalidGroupId],
    ["a long group id", { groupId: "g".repeat(ID_LENGTH_MAX + 1) }, ErrorCode.InvalidGroupId],
    ["a short session", { sessionTimeoutMs: 5999 }, ErrorCode.InvalidSessionTimeout],
    ["a long session", { sessionTimeoutMs: 1_800_001 }, ErrorCode.InvalidSessionTimeout],
    ["no protocol", { protocols: [] }, ErrorCode.InconsistentGroupProtocol],
    ["no protocol type", { protocolType: "" }, ErrorCode.InconsistentGroupProtocol],
    ["too many protocols", offering(...Array(PROTOCOLS_MAX + 1).fill("p")), ErrorCode.InvalidRequest],
    ["an unknown id", { memberId: "stranger" }, ErrorCode.UnknownMemberId],
    [
      "too much metadata",
      { protocols: [{ name: "p", metadata: new Uint8Array(CLASSIC_GROUP_BYTES_MAX) }] },
      ErrorCode.GroupMaxSizeReached
    ]
  ])("refuses %s, and leaves no group behind", (_, fields, errorCode) => {
    const rig = new Rig()
    assert.strictEqual(rig.join(fields).answer.errorCode, errorCode)
    assert.strictEqual(rig.shard.groups.size, 0)
  })

  it("elects the favourite of most members, among what all of them offer", () => {
    const rig = new Rig({ "group.initial.rebalance.delay.ms": 1000 })
    const leader = rig.join(offering("only", "x", "y"))
    rig.join(offering("y", "x"))
    rig.join(offering("other", "y", "x"))
    assert.strictEqual(rig.join(offering("only")).answer.errorCode, ErrorCode.InconsistentGroupProtocol)
    rig.pass(2000)
    assert.strictEqual(leader.answer.protocolName, "y")
    assert.deepStrictEqual(leader.answer.members.map(({ metadata }) => textOf(metadata)), ["y", "y", "y"])
  })

  it("waits the initial delay again for each newcomer, up to the rebalance timeout", () => {
    const rig = new Rig({ "group.initial.rebalance.delay.ms": 3000 })
    const first = rig.join({ rebalanceTimeoutMs: 8000 })
    for (const ms of [2000, 2000, 3999]) {
      rig.pass(ms)
      rig.join()
    }
    assert.isUndefined(first.answer)
    rig.pass(1)
    assert.deepStrictEqual([first.answer.generationId, first.answer.members.length], [1, 4])
  })

  it("rebalances for the leader or for new metadata, and otherwise repeats the generation", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    assert.deepStrictEqual([rig.join(b).answer.generationId, rig.state], [2, "Stable"])
    // This is how a cooperative member reports what it has given up.
    rig.join({ ...b, protocols: [{ name: "range", metadata: bytesOf("fewer") }] })
    assert.strictEqual(rig.heartbeat(a), ErrorCode.RebalanceInProgress)

    const other = new Rig()
    other.join(pair(other)[0])
    assert.strictEqual(other.state, "PreparingRebalance")
  })

  it("answers a join that a retry replaces", () => {
    const rig = new Rig()
    const [a] = pair(rig)
    const first = rig.join(a)
    rig.join(a)
    assert.strictEqual(first.answer.errorCode, ErrorCode.RebalanceInProgress)
  })

  it("holds its limits on members, unused ids and groups", () => {
    const rig = new Rig({ "group.max.size": 2, "group.max.count": 2 })
    const [, b] = pair(rig)
    assert.strictEqual(rig.join().answer.errorCode, ErrorCode.GroupMaxSizeReached)
    assert.strictEqual(rig.join(b).answer.errorCode, ErrorCode.None)
    const askForId = () => rig.join({ groupId: "h", version: 4 }).answer.errorCode
    for (let count = 0; count < MEMBERS_MAX; count++) assert.strictEqual(askForId(), ErrorCode.MemberIdRequired)
    assert.strictEqual(askForId(), ErrorCode.GroupMaxSizeReached)
    assert.strictEqual(rig.join({ groupId: "i" }).answer.errorCode, ErrorCode.GroupMaxSizeReached)
  })
})

describe("deadlines", () => {
  it("ends a silent member's session on time", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    keepAlive(rig, SESSION_MS - 1, b)
    assert.strictEqual(rig.state, "Stable")
    rig.pass(1)
    assert.deepStrictEqual(
      [rig.heartbeat(a), rig.heartbeat(b)],
      [ErrorCode.UnknownMemberId, ErrorCode.RebalanceInProgress]
    )
    assert.strictEqual(rig.join(b).answer.leader, b.memberId)
  })

  it("drops a member that heartbeats but does not join, and spares the one that waits", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    const joining = rig.join(a)
    keepAlive(rig, REBALANCE_MS - 1, b)
    assert.isUndefined(joining.answer)
    rig.pass(1)
    assert.deepStrictEqual(joining.answer.members.map(({ memberId }) => memberId), [a.memberId])
  })

  it("drops a leader that heartbeats but does not assign", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    const joining = rig.join(a)
    const syncing = rig.sync(rig.join(b).answer)
    keepAlive(rig, REBALANCE_MS, joining.answer)
    assert.strictEqual(syncing.answer.errorCode, ErrorCode.RebalanceInProgress)
    assert.deepStrictEqual(rig.memberIds, [b.memberId])
  })
})

describe("static members", () => {
  const statics = (rig) => pair(rig, { instanceId: "a", version: 9 }, { instanceId: "b", version: 9 })

  it("gives a restarted member its share with no rebalance, and fences the old one, also after a restart", () => {
    const rig = new Rig()
    const [, b] = statics(rig)
    const successor = { instanceId: "b", ...rig.join({ instanceId: "b", version: 9 }).answer }
    rig.restart()
    assert.deepStrictEqual([successor.generationId, textOf(rig.sync(successor).answer.assignment)], [2, "B"])
    assert.strictEqual(rig.heartbeat(b), ErrorCode.FencedInstanceId)
  })

  it("keeps a restarted leader from assigning, in the way that its version understands", () => {
    const rig = new Rig()
    statics(rig)
    const recent = rig.join({ instanceId: "a", version: 9 }).answer
    assert.deepStrictEqual([recent.leader, recent.skipAssignment, recent.members.length], [recent.memberId, true, 2])
    const old = rig.join({ instanceId: "a", version: 5 }).answer
    assert.deepStrictEqual([old.leader, old.members], [recent.memberId, []])
  })

  it("keeps an absent member through a rebalance, until its session ends", () => {
    const rig = new Rig()
    const [a] = pair(rig, {}, { instanceId: "b", sessionTimeoutMs: 40_000 })
    const joining = rig.join(a)
    rig.pass(REBALANCE_MS)
    assert.strictEqual(joining.answer.members.length, 2)
    rig.sync(joining.answer)
    keepAlive(rig, 10_000, joining.answer)
    assert.deepStrictEqual(rig.memberIds, [a.memberId])
  })

  it("lets an administrator remove one by its instance id", () => {
    const rig = new Rig()
    const [a] = statics(rig)
    assert.strictEqual(rig.leave({ instanceId: "b", memberId: a.memberId }), ErrorCode.FencedInstanceId)
    assert.strictEqual(rig.leave({ instanceId: "b" }), ErrorCode.None)
    assert.deepStrictEqual(rig.memberIds, [a.memberId])
  })
})

describe("storage", () => {
  it("restores the members' latest metadata, not their first", () => {
    const rig = new Rig()
    const first = rig.join(offering("old", "new")).answer
    rig.sync(first)
    rig.sync(rig.join({ memberId: first.memberId, ...offering("new") }).answer)
    rig.restart()
    assert.strictEqual(textOf(rig.describe().members[0].metadata), "new")
  })

  it("does not bring dead members back by loading late", () => {
    const rig = new Rig()
    pair(rig)
    rig.now += SESSION_MS
    rig.restart(0)
    assert.strictEqual(rig.state, "Empty")
  })

  it("hands out no assignment that it could not store", () => {
    const rig = new Rig()
    const [a, b] = pair(rig)
    const joining = rig.join(a)
    const follower = rig.sync(rig.join(b).answer)
    rig.isDiskFull = true
    const leader = rig.sync(joining.answer, { [a.memberId]: "all" })
    assert.deepStrictEqual(
      [leader.answer, follower.answer],
      Array(2).fill({ errorCode: ErrorCode.CoordinatorNotAvailable })
    )
    assert.deepStrictEqual(rig.describe().members.map(({ assignment }) => textOf(assignment)), ["A", "B"])
  })

  it("refuses assignments that are too large to store", () => {
    const rig = new Rig()
    const leader = rig.join().answer
    const { errorCode } = rig.sync(leader, { [leader.memberId]: "x".repeat(CLASSIC_GROUP_BYTES_MAX) }).answer
    assert.deepStrictEqual([errorCode, rig.state, rig.log], [ErrorCode.UnknownServerError, "PreparingRebalance", []])
  })
})

describe("group.leave.on.disconnect", () => {
  const close = (rig, connection) => {
    rig.ask((shard) => hangUp(shard, connection))
    rig.pass(0)
  }

  it("removes a member when the last of its connections closes", () => {
    const rig = new Rig({ "group.leave.on.disconnect": true })
    const [a, b] = pair(rig, {}, { connection: {} })
    const second = {}
    rig.heartbeat({ ...b, connection: second })
    close(rig, b.connection)
    assert.strictEqual(rig.state, "Stable")
    close(rig, second)
    assert.deepStrictEqual(rig.memberIds, [a.memberId])
  })

  it("removes a member that was waiting to join", () => {
    const rig = new Rig({ "group.leave.on.disconnect": true })
    const [a, b] = pair(rig, { connection: {} })
    rig.join(a)
    close(rig, a.connection)
    assert.deepStrictEqual(rig.memberIds, [b.memberId])
  })

  it("counts a restart as closing every connection", () => {
    const rig = new Rig({ "group.leave.on.disconnect": true })
    pair(rig)
    rig.restart()
    assert.strictEqual(rig.state, "Empty")
  })
})
