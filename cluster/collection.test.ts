import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as S from "../test/log/support.ts"
import { newLeader, putTopic, test, until } from "./support/site.ts"

const { keyOf, numbered, numbersOf, range, reasonOf, write } = S
const HASTY = { hasObjects: true, cacheBytes: 0, leaseMs: 1500, graceMs: 1500 }
const SMALL_SEGMENTS = { "segment.bytes": 1000 }

const untilEffect = (probe) => until(() => Effect.runPromise(probe))
const objectsBecome = (site, count) => untilEffect(Effect.map(site.objectKeys, ({ length }) => length === count))
const rowsBecome = (site, table, count) =>
  untilEffect(Effect.map(site.sql(`select from ${table}`), ({ length }) => length === count))

test("an object goes when the last partition has let go of it", function*() {
  const { log, node, site } = yield* newLeader(HASTY)
  yield* node.catalog.commit([putTopic("other")])
  const other = yield* node.open(keyOf("other"))
  yield* Effect.all([write(log, numbered([0])), write(other, numbered([5]))], { concurrency: 2 })
  yield* write(log, numbered([1]))
  assert.lengthOf(yield* site.objectKeys, 2)

  yield* log.deleteBefore(2)
  yield* objectsBecome(site, 1)
  yield* rowsBecome(site, "suspects", 0)
  assert.deepEqual(yield* numbersOf(other), [5])
  yield* other.saveSnapshot({ offset: 1, bytes: Uint8Array.of(1) })
  yield* node.catalog.commit([{ _tag: "DeleteTopic", id: "id-other" }])
  yield* objectsBecome(site, 0)
  for (const table of ["extents", "segments", "snapshots", "deleted_logs"]) yield* rowsBecome(site, table, 0)
  yield* rowsBecome(site, "heads", 1)
  assert.include(yield* node.open(), { startOffset: 2, endOffset: 2 })
})

test("an upload that is too slow is never committed, and is collected when it lands", function*() {
  const { log, node, site } = yield* newLeader(HASTY)
  const sprung = node.toObjects.trap("PUT /", "delay the request")
  const slow = yield* Effect.forkChild(reasonOf(write(log, numbered([0]))))
  const deliver = yield* Effect.promise(() => sprung)
  const [{ now }] = yield* site.sql("select lpad((extract(epoch from now()) * 1000)::bigint::text, 14, '0') as now")
  yield* rowsBecome(site, `cluster where horizon > '${String(now)}'`, 1)
  yield* Effect.promise(deliver)
  assert.equal(yield* Fiber.join(slow), "Fenced")
  const reopened = yield* node.open()
  yield* write(reopened, numbered([1]))
  yield* objectsBecome(site, 1)
  assert.deepEqual(yield* numbersOf(reopened), [1])
})

test("a reader that is slower than the collector gets the compacted records", function*() {
  const { log, node, site } = yield* newLeader(HASTY, SMALL_SEGMENTS)
  const batches = numbered(range(3), 400)
  yield* write(log, batches)
  const sprung = node.toObjects.trap("x-id=GetObject", "delay the request")
  const slow = yield* Effect.forkChild(numbersOf(log), { startImmediately: true })
  const deliver = yield* Effect.promise(() => sprung)
  yield* log.rewrite(0, 2, Stream.make(batches[1]))
  yield* rowsBecome(site, "segments", 2)
  yield* Effect.promise(deliver)
  assert.deepEqual(yield* Fiber.join(slow), [1, 2])
})

for (const hasObjects of [false, true]) {
  test(`the next leader finds all that upkeep did (objects: ${hasObjects})`, function*() {
    const { log, node, site } = yield* newLeader({ hasObjects }, { "segment.bytes": 3 * 2 ** 20 }, 2)
    const batches = numbered(range(12), 900_000)
    yield* write(log, batches)
    yield* log.deleteBefore(4)
    yield* log.roll
    assert.isTrue(yield* log.rewrite(3, 12, Stream.fromArray(batches.slice(4, 11))))
    yield* log.markCleaned({ upTo: 12, tombstonesDueMs: 2 ** 60 })
    const snapshots = [{ offset: 12, bytes: new Uint8Array(100_000).fill(3) }, { offset: 0, bytes: Uint8Array.of(4) }]
    yield* log.saveSnapshot(snapshots[0])
    yield* (yield* node.open(keyOf("t", 1))).saveSnapshot(snapshots[1])
    yield* node.stop

    const heir = yield* site.node(2)
    const next = yield* heir.open()
    for (const part of ["startOffset", "endOffset", "segments", "cleaned"]) assert.deepEqual(next[part], log[part])
    assert.deepEqual(yield* numbersOf(next), range(7, 4))
    assert.deepEqual([yield* next.loadSnapshot, yield* (yield* heir.open(keyOf("t", 1))).loadSnapshot], snapshots)
  })
}

test("a draft that the collector may have touched is not installed", function*() {
  const { log, node, site } = yield* newLeader({ cacheBytes: 0 }, { "segment.bytes": 2 ** 23 })
  const batches = numbered(range(2), 2 ** 22)
  yield* write(log, batches)
  const expire = Stream.drain(
    Stream.fromEffect(site.sql("update segments set discard_at = cluster_time(0) where log_id is null"))
  )
  assert.equal(yield* reasonOf(log.rewrite(0, 1, Stream.concat(Stream.make(batches[0]), expire))), "Fenced")
  assert.deepEqual(yield* numbersOf(yield* node.open()), [0, 1])
})
