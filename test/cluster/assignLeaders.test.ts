import { assert, it } from "@effect/vitest"
import { assignLeaders } from "../../src/cluster/state/Layout.ts"
import { range, seeded } from "../log/support.ts"

const spreadOf = (leaders, nodeIds) => {
  const counts = nodeIds.map((nodeId) => leaders.filter((leader) => leader === nodeId).length)
  return Math.max(...counts) - Math.min(...counts)
}

const movedBetween = (before, after) => {
  const former = before.flat()
  return after.flat().filter((leader, place) => leader !== former[place]).length
}

it("spreads each topic and the whole evenly from any start, and then leaves it alone", () => {
  const random = seeded(1)
  const below = (count) => Math.floor(random() * count)
  for (const _ of range(500)) {
    const nodeIds = range(1 + below(7)).map((n) => n * 2)
    const topics = range(below(12)).map(() => range(1 + below(2 ** below(6))).map(() => below(4) ? below(9) : null))
    const assigned = assignLeaders(topics, nodeIds)
    assert.deepEqual(assigned.map(({ length }) => length), topics.map(({ length }) => length))
    assert.isTrue(assigned.flat().every((leader) => nodeIds.includes(leader)))
    for (const leaders of [...assigned, assigned.flat()]) assert.isAtMost(spreadOf(leaders, nodeIds), 1)
    assert.deepEqual(assignLeaders(assigned, nodeIds), assigned)
  }
})

it.each([[1, 120], [120, 1], [10, 12]])("moves only a broker's share of %i topics of %i partitions", (count, size) => {
  const onThree = assignLeaders(range(count).map(() => Array(size).fill(null)), [1, 2, 3])
  const onFour = assignLeaders(onThree, [1, 2, 3, 4])
  assert.equal(movedBetween(onThree, onFour), 30)
  assert.equal(movedBetween(onFour, assignLeaders(onFour, [1, 3, 4])), 30)
  assert.equal(movedBetween(onFour, assignLeaders([...onFour, [null]], [1, 2, 3, 4]).slice(0, -1)), 0)
})
