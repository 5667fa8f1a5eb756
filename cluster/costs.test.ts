/** Counts, not times: what a broker sends must not depend on how many partitions it has. */
import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as S from "../test/log/support.ts"
import { newSite, putTopic, test } from "./support/site.ts"

const PARTITIONS = 1500

/** The lease and the follower go on meanwhile, and each sends at most one statement a second. */
const costOf = Effect.fnUntraced(function*({ cluster: { traffic } }, work) {
  const [before, startMs] = [{ ...traffic }, performance.now()]
  const value = yield* work
  const background = 2 * Math.ceil((performance.now() - startMs) / 1000)
  const statements = traffic.sqlStatementsTotal - before.sqlStatementsTotal - background
  return { value, statements, requests: traffic.objectRequestsTotal - before.objectRequestsTotal }
})

test(`${PARTITIONS} partitions are created, opened, written, read and moved with a handful of requests`, function*() {
  const site = yield* newSite({ hasObjects: true, uploadIntervalMs: 200 })
  const node = yield* site.node(1)
  const openAll = (node) => Effect.forEach(S.range(PARTITIONS), (index) => node.open(S.keyOf("t", index)))
  const inAll = (logs, work) => Effect.forEach(logs, work, { concurrency: "unbounded" })
  const read = (log) => log.read(S.everything(log))

  assert.isAtMost((yield* costOf(node, node.catalog.commit([putTopic("t", PARTITIONS)]))).statements, 6)
  const { statements, value: logs } = yield* costOf(node, openAll(node))
  assert.isAtMost(statements, 3)
  const writing = yield* costOf(node, inAll(logs, (log, index) => S.write(log, S.numbered([index]))))
  assert.isAtMost(writing.statements, 4)
  assert.oneOf(writing.requests, [1, 2, 3, 4])
  const snapshot = { offset: 1, bytes: Uint8Array.of(1) }
  assert.isAtMost((yield* costOf(node, inAll(logs, (log) => log.saveSnapshot(snapshot)))).statements, 4)
  for (const work of [Effect.forEach(logs, read), Effect.sleep(1000)]) {
    const cost = yield* costOf(node, work)
    assert.isAtMost(cost.statements, 0)
    assert.equal(cost.requests, 0)
  }

  const heir = yield* site.observer(2)
  yield* node.stop
  const takeOver = Effect.tap(Effect.andThen(heir.join, openAll(heir)), Effect.forEach((log) => log.loadSnapshot))
  const moving = yield* costOf(heir, takeOver)
  assert.isAtMost(moving.statements, 10)
  assert.equal(moving.requests, 0)
  const cold = yield* costOf(heir, inAll(moving.value, (log) => S.numbersOf(log)))
  assert.deepEqual(cold.value.flat(), S.range(PARTITIONS))
  assert.isAtMost(cold.requests, writing.requests)
  assert.isBelow(cold.statements, PARTITIONS / 10)
})

test("the cache keeps the latest batches of all partitions, and no more than its limit", function*() {
  const [batchBytes, keptCount] = [100_000, 4]
  const site = yield* newSite({ hasObjects: true, cacheBytes: 2 * (keptCount + 0.5) * batchBytes })
  const node = yield* site.node(1)
  yield* node.catalog.commit([putTopic("t", 10)])
  const logs = yield* Effect.forEach(S.range(10), (index) => node.open(S.keyOf("t", index)))
  for (const log of logs) yield* S.write(log, [S.batchOf(["x".repeat(batchBytes)])])
  const costs = yield* Effect.forEach(logs, (log) => costOf(node, log.read(S.everything(log))))
  assert.deepEqual(costs.map(({ requests }) => requests), [1, 1, 1, 1, 1, 1, 0, 0, 0, 0])
})
