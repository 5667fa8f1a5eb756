/** Work that a shard does in slices, with decisions between them. */
import { expect, it } from "@effect/vitest"
import { range } from "../log/support.ts"
import { Rig, SESSION_MS } from "./Rig.ts"

const MINUTE_MS = 60_000
const DAY_MS = 24 * 60 * MINUTE_MS

const offsetCount = (rig) =>
  [...rig.shard.groups.get("g")?.offsets.values() ?? []].reduce((sum, { size }) => sum + size, 0)

const withOffsets = (count) => {
  const rig = new Rig()
  rig.putTopic("t", count)
  for (const partition of range(count)) rig.commit(1, { partition })
  return rig
}

it("a sweep that is under way spares what is committed to a new topic of the same name", () => {
  const rig = withOffsets(1000)
  rig.deleteTopic("t")
  expect(offsetCount(rig)).toBeGreaterThan(500)
  rig.putTopic("t", 1000)
  rig.commit(2, { partition: 999 })
  rig.pass(0)
  expect([offsetCount(rig), rig.committed({ partition: 999 })]).toEqual([1, 2])
})

it("a sweep that is under way spares the offsets of a member that has joined since it began", () => {
  const rig = withOffsets(1000)
  rig.now += 8 * DAY_MS
  rig.beat({ memberId: "a", memberEpoch: 0 })
  const left = offsetCount(rig)
  rig.pass(0)
  expect(left).toBeGreaterThan(500)
  expect(offsetCount(rig)).toBe(left)
})

it("a sweep that a full disk refuses stops, and the next check finishes it", () => {
  const rig = withOffsets(1000)
  rig.isDiskFull = true
  rig.deleteTopic("t")
  rig.pass(0)
  expect(offsetCount(rig)).toBe(1000)
  rig.isDiskFull = false
  rig.pass(10 * MINUTE_MS)
  expect(offsetCount(rig)).toBe(0)
})

it("offsets expire within one check of the date being set past their retention", () => {
  const rig = withOffsets(1)
  rig.pass(DAY_MS)
  rig.jumpMs = 7 * DAY_MS
  rig.pass(10 * MINUTE_MS)
  expect(rig.committed()).toBe(-1)
})

it("sessions that end together are ended a few in each round", () => {
  const rig = new Rig()
  for (const index of range(500)) rig.sync({ ...rig.join({ groupId: `g${index}` }).answer, groupId: `g${index}` })
  const liveCount = () => [...rig.shard.groups.values()].filter(({ classic }) => classic.members.size > 0).length
  rig.now += SESSION_MS
  rig.ask(() => {})
  expect(liveCount()).toBeGreaterThan(400)
  rig.pass(0)
  expect(liveCount()).toBe(0)
})

it("a long assignment is finished between heartbeats, for a static member that has come back under a new id", () => {
  const rig = new Rig()
  rig.putTopic("t", 100_000)
  const sizeOf = (share) => share?.topicPartitions[0]?.partitions.length ?? 0
  const first = rig.beat({ memberId: "a", instanceId: "i", memberEpoch: 0 })
  expect(sizeOf(first.assignment)).toBe(0)
  rig.beat({ memberId: "a", instanceId: "i", memberEpoch: -2 })
  const { memberEpoch } = rig.beat({ memberId: "b", instanceId: "i", memberEpoch: 0 })
  expect(rig.state).toBe("Assigning")
  rig.pass(0)
  expect(sizeOf(rig.beat({ memberId: "b", instanceId: "i", memberEpoch }).assignment)).toBe(100_000)
  expect([rig.state, ...rig.shard.groups.get("g").consumer.targets.keys()]).toEqual(["Stable", "b"])
})
