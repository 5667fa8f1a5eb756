import { assert, it } from "@effect/vitest"
import { assignors } from "../../src/groups/state/consumer/assignors.ts"
import { atOnce } from "../../src/runtime/Steps.ts"
import { seeded } from "./Rig.ts"

const range = (...input) => atOnce(assignors.range(...input))
const uniform = (...input) => atOnce(assignors.uniform(...input))

const subscriber = (memberId, topicIds, share = new Map(), instanceId = null) => ({
  memberId,
  instanceId,
  topicIds: new Set(topicIds),
  previous: Array.from(share, ([topicId, partitions]) => ({ topicId, partitions }))
})

const keysOf = (share) =>
  [...share].flatMap(([topicId, partitions]) => partitions.map((index) => `${topicId}:${index}`))
const loadOf = (share) => keysOf(share).length
const topicsOf = (count, sizeOf) => new Map(Array.from({ length: count }, (_, index) => [`t${index}`, sizeOf()]))

const assertComplete = (subscribers, counts, shares) => {
  const wanted = [...counts]
    .filter(([topicId]) => subscribers.some(({ topicIds }) => topicIds.has(topicId)))
    .flatMap(([topicId, length]) => Array.from({ length }, (_, index) => `${topicId}:${index}`))
  assert.deepStrictEqual(shares.flatMap(keysOf).sort(), wanted.sort())
  assert.isTrue(shares.every((share, at) => [...share.keys()].every((id) => subscribers[at].topicIds.has(id))))
}

it("gives each partition to one subscriber, and uniform leaves no move that would even things out", () => {
  const random = seeded(7)
  for (let run = 0; run < 300; run++) {
    const counts = topicsOf(1 + random.below(6), () => 1 + random.below(20))
    let shares = []
    for (let round = 0; round < 3; round++) {
      const subscribers = Array.from(
        { length: 1 + random.below(8) },
        (_, at) => subscriber(`m${at}`, [...counts.keys()].filter(() => random.chance(0.6)), shares[at])
      )
      assertComplete(subscribers, counts, range(subscribers, counts))
      shares = uniform(subscribers, counts)
      assertComplete(subscribers, counts, shares)
      for (const share of shares) {
        const takers = shares.filter((_, at) => [...share.keys()].some((id) => subscribers[at].topicIds.has(id)))
        assert.isTrue(takers.every((taker) => loadOf(share) - loadOf(taker) <= 1))
      }
    }
  }
})

it("uniform moves only what a newcomer takes, and only what a leaver had, among 1,000 members and 50,000 partitions", () => {
  const counts = topicsOf(100, () => 500)
  const assign = (shares) => {
    const subscribers = shares.map((share, at) => subscriber(`m${at}`, counts.keys(), share))
    const next = uniform(subscribers, counts)
    assertComplete(subscribers, counts, next)
    assert.isAtMost(Math.max(...next.map(loadOf)) - Math.min(...next.map(loadOf)), 1)
    const kept = next.flatMap((share, at) => keysOf(share).filter((key) => keysOf(shares[at]).includes(key)))
    return { shares: next, moved: 50_000 - kept.length }
  }
  const first = assign(Array(1000).fill(new Map()))
  const joined = assign([...first.shares, new Map()])
  assert.strictEqual(joined.moved, 49)
  assert.strictEqual(assign(joined.shares.slice(1)).moved, loadOf(joined.shares[0]))
})

it("uniform spreads each topic when a second member joins", () => {
  const counts = topicsOf(2, () => 4)
  const [all] = uniform([subscriber("a", counts.keys())], counts)
  const [, second] = uniform([subscriber("a", counts.keys(), all), subscriber("b", counts.keys())], counts)
  assert.deepStrictEqual([second.get("t0").length, second.get("t1").length], [2, 2])
})

it("range divides topics of one size alike, and orders static members by instance id", () => {
  const counts = topicsOf(2, () => 5)
  const subscribers = [
    subscriber("a", counts.keys(), undefined, "second"),
    subscriber("z", counts.keys(), undefined, "first")
  ]
  assert.deepStrictEqual(range(subscribers, counts).map((share) => Object.fromEntries(share)), [
    { t0: [3, 4], t1: [3, 4] },
    { t0: [0, 1, 2], t1: [0, 1, 2] }
  ])
})
