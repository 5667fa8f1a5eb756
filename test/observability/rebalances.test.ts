/** Each cause of a rebalance, in the words that the log gives it. */
import { describe, expect, it } from "vitest"
import { leaveGroup } from "../../src/groups/state/leave.ts"
import { hangUp } from "../../src/groups/state/upkeep.ts"
import { REBALANCE_MS, Rig, SESSION_MS, subscriptionTo } from "../groups/Rig.ts"

/** What has been said since it was last asked, with the random part of each member id left out. */
const reasons = (rig) => rig.shard.takeRebalances().map(({ reason }) => reason.replace(/-[\da-f-]{36}/, ""))

describe("a classic group", () => {
  const stable = (fields = {}, settings = {}) => {
    const rig = new Rig(settings)
    const { generationId, memberId } = rig.join(fields).answer
    rig.sync({ generationId, memberId, ...fields })
    return { rig, member: { generationId, memberId }, first: reasons(rig) }
  }

  it("names who joined and who left, in their own words too, and nobody who only follows", () => {
    const { first, member, rig } = stable()
    expect(first).toEqual(["member \"client\" joined from /127.0.0.1"])
    rig.heartbeat(member)
    rig.join({ reason: "scaling\nup" })
    rig.join(member)
    rig.ask((shard) => leaveGroup(shard, "g", [{ ...member, instanceId: null, reason: "closing" }]))
    expect(reasons(rig)).toEqual([
      "member \"client\" joined from /127.0.0.1, saying \"scaling\\nup\"",
      "member \"client\" left, saying \"closing\""
    ])
  })

  it.each([
    ["joined again as the leader", (rig, member) => rig.join(member)],
    [
      "joined again with new metadata",
      (rig, member) => rig.join({ ...member, protocols: [{ name: "range", metadata: subscriptionTo("u") }] })
    ],
    ["sent no heartbeat within its session timeout", (rig) => rig.pass(SESSION_MS)]
  ])("says that a member %s", (deed, act) => {
    const { member, rig } = stable()
    act(rig, member)
    expect(reasons(rig)).toEqual([`member "client" ${deed}`])
  })

  it("says that a member was too slow to join, or to sync", () => {
    const patient = { sessionTimeoutMs: 10 * REBALANCE_MS }
    const { rig } = stable(patient)
    rig.join(patient)
    rig.pass(2 * REBALANCE_MS)
    expect(reasons(rig).slice(1)).toEqual([
      "member \"client\" did not join again within the rebalance timeout",
      "member \"client\" did not ask for its assignment within the rebalance timeout"
    ])
  })

  it("says that a member lost its connection", () => {
    const connection = {}
    const { rig } = stable({ connection }, { "group.leave.on.disconnect": true })
    rig.ask((shard) => hangUp(shard, connection))
    rig.pass(0)
    expect(reasons(rig)).toEqual(["member \"client\" lost its last connection"])
  })
})

it("says why a group under the consumer protocol takes a new epoch, and nothing while it keeps one", () => {
  const rig = new Rig()
  rig.putTopic("t", 2)
  let { memberEpoch } = rig.beat({ memberId: "a" })
  const beat = (fields = {}) => ({ memberEpoch } = rig.beat({ memberId: "a", memberEpoch, ...fields }))
  beat()
  rig.putTopic("unread", 1)
  beat()
  rig.putTopic("t", 4)
  beat()
  beat({ subscribedTopicRegex: "x.*" })
  rig.putTopic("x1", 1)
  beat()
  rig.beat({ memberId: "b" })
  beat()
  rig.pass(REBALANCE_MS)
  rig.beat({ memberId: "c" })
  rig.beat({ memberId: "c", memberEpoch: -1 })
  rig.pass(60_000)
  expect(reasons(rig)).toEqual([
    "member \"a\" joined from /127.0.0.1",
    "a topic that it reads was created, deleted or given more partitions",
    "member \"a\" changed its subscription or assignor",
    "other topics now match a pattern that it subscribes to",
    "member \"b\" joined from /127.0.0.1",
    "member \"a\" held revoked partitions past its rebalance timeout",
    "member \"c\" joined from /127.0.0.1",
    "member \"c\" left",
    "member \"b\" sent no heartbeat within its session timeout"
  ])
})
