import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as S from "../test/log/support.ts"
import { newSite, putTopic, test, until } from "./support/site.ts"

const pair = Effect.flatMap(newSite(), (site) => Effect.all([site.node(1), site.node(2), Effect.succeed(site)]))
const setting = (resource, value) => ({ _tag: "PutOverrides", resource, overrides: { value } })

/** Both are decided before either is stored. */
const race = (...commits) =>
  Effect.forEach(commits, Effect.match({ onSuccess: () => "Stored", onFailure: ({ reason }) => reason }), {
    concurrency: "unbounded"
  })

test("each broker hears of the others' changes once, and a new one reads them all", function*() {
  const [a, b, site] = yield* pair
  const heard = []
  b.catalog.onChange((change) => heard.push(change))
  const changes = [putTopic("t", 2), setting(`user \0 '"\\ \ud800 ${"x".repeat(10_000)}`, "\0")]
  yield* a.catalog.commit(changes)
  yield* until(() => heard.length === 2)
  yield* b.cluster.refresh
  assert.deepEqual(heard, changes)
  const { catalog } = yield* site.observer(3)
  assert.deepEqual(
    [catalog.clusterId, catalog.topics, catalog.overrides],
    [a.catalog.clusterId, a.catalog.topics, a.catalog.overrides]
  )
})

const rivals = {
  "create one name": [putTopic("new", 1, "x"), putTopic("new", 1, "y")],
  "add partitions": [putTopic("t", 5), putTopic("t", 3)],
  "set one resource": [setting("user", "a"), setting("user", "b")],
  "reserve producer ids": [{ _tag: "ReserveProducerIds", upTo: 1000 }, { _tag: "ReserveProducerIds", upTo: 2000 }],
  "delete and alter a topic": [{ _tag: "DeleteTopic", id: "id-t" }, putTopic("t", 3)]
}
for (const [name, [first, second]] of Object.entries(rivals)) {
  test(`of two brokers that ${name} at once, one is told to decide again, and has caught up`, function*() {
    const [a, b] = yield* pair
    yield* a.catalog.commit([putTopic("t", 2)])
    yield* b.cluster.refresh
    assert.sameMembers(yield* race(a.catalog.commit([first]), b.catalog.commit([second])), ["Stored", "Stale"])
    for (const part of ["topics", "overrides", "producerIdsReserved"]) {
      assert.deepEqual(a.catalog[part], b.catalog[part])
    }
  })
}

test("changes to different entries do not get in each other's way", function*() {
  const [a, b] = yield* pair
  const outcomes = yield* race(...S.range(20).map((n) => [a, b][n % 2].catalog.commit([putTopic(`t${n}`)])))
  assert.deepEqual(outcomes, Array(20).fill("Stored"))
  for (const node of [a, b]) yield* node.cluster.refresh
  assert.deepEqual([a, b].map((node) => S.range(20).filter((n) => node.leads(0, `t${n}`)).length), [10, 10])
})

test("pruning spares a topic that the caller has not heard of, and deletion closes it everywhere", function*() {
  const [a, b] = yield* pair
  yield* b.catalog.commit([putTopic("t", 2)])
  const key = S.keyOf("t", b.leads(0) ? 0 : 1)
  yield* S.write(yield* b.open(key), S.numbered([1]))
  yield* a.store.prune(() => false)
  const log = yield* b.open(key)
  assert.deepEqual(yield* S.numbersOf(log), [1])

  yield* a.cluster.refresh
  yield* a.catalog.commit([{ _tag: "DeleteTopic", id: "id-t" }])
  yield* until(() => !log.isServing)
  assert.equal(yield* S.reasonOf(log.readBatches(0, 1)), "Closed")
  assert.equal(yield* S.reasonOf(b.catalog.commit([putTopic("t", 2)])), "Stale")
})

test("a broker that was away until a deletion had been forgotten still hears of it", function*() {
  const site = yield* newSite()
  const [a, away] = [yield* site.node(1), yield* site.observer(2)]
  yield* a.catalog.commit([putTopic("gone"), putTopic("kept")])
  yield* away.cluster.refresh
  const heard = []
  away.catalog.onChange((change) => heard.push(change))
  away.toDatabase.refuse()
  const changes = [{ _tag: "DeleteTopic", id: "id-gone" }, putTopic("gone", 1, "again")]
  yield* a.catalog.commit([changes[0]])
  yield* site.sql("update cluster set catalog_version = catalog_version + 9999")
  yield* a.cluster.refresh
  yield* a.catalog.commit([changes[1]])
  assert.isEmpty(yield* site.sql("select from catalog where is_removal"))

  away.toDatabase.restore()
  yield* until(() => heard.length >= 2)
  assert.deepEqual(heard, changes)
  assert.isUndefined(away.cluster.leaderOf("id-gone", 0))
})
