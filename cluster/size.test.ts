/** A cluster that is large or old. These count rows and pages, not time. */
import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { SEGMENTS_DROPPED_MAX } from "../src/cluster/SharedLog.ts"
import { NEWS_ROWS_MAX } from "../src/fibers/followLoop.ts"
import * as S from "../test/log/support.ts"
import { newLeader, newSite, putTopic, rowsBecome, sessionOn, test, until } from "./support/site.ts"

const { keyOf, numbered, numbersOf, range, write } = S

test("partitions of very many segments hold up no other, and are opened and deleted a page at a time", function*() {
  const count = 10_500
  const { node, site } = yield* newLeader({ graceMs: 500 }, {}, 3)
  yield* node.stop
  yield* site.sql(`insert into segments (id, log_id, summary)
    select gen_random_uuid(), log, json_build_object(
      'baseOffset', n, 'endOffset', n + 1, 'sizeBytes', 0, 'maxTimestamp', 0, 'firstTimeMs', 0, 'lastTimeMs', 0
    ) from generate_series(1, 2) as log, generate_series(0, ${count - 1}) as n`)
  yield* site.sql(`update heads set end_offset = ${count} where log_id <= 2`)

  const heir = yield* site.node(2)
  const sprung = heir.toDatabase.trap("00000000-0000-0000-0000-000000000000", "delay the request")
  const opening = yield* Effect.forkChild(heir.open())
  const deliver = yield* Effect.promise(() => sprung)
  yield* write(yield* heir.open(keyOf("t", 2)), numbered([0]))
  yield* Effect.promise(deliver)
  const log = yield* Fiber.join(opening)
  assert.deepEqual(log.segments.map(({ baseOffset }) => baseOffset), range(count))

  yield* log.deleteBefore(count - 1)
  assert.include(log, { startOffset: count - 1, endOffset: count })
  const commits = yield* site.sql("select serial::int from heads where log_id = 1")
  assert.deepEqual(commits, [{ serial: Math.ceil(count / SEGMENTS_DROPPED_MAX) }])
  yield* heir.catalog.commit([{ _tag: "DeleteTopic", id: "id-t" }])
  for (const table of ["deleted_logs", "segments", "heads"]) yield* rowsBecome(site, table, 0)
})

test("more topics and partitions than one page holds are all heard of, and all get leaders", function*() {
  const count = NEWS_ROWS_MAX + 100
  const site = yield* newSite({ leaseMs: 60_000 })
  const node = yield* site.node(1)
  const large = (resource) => ({ _tag: "PutOverrides", resource, overrides: { value: "x".repeat(3 * 2 ** 20) } })
  yield* node.catalog.commit([...["a", "b", "c"].map(large), ...range(count).map((n) => putTopic(`t${n}`))])
  const other = yield* site.observer(2)
  assert.deepEqual([other.catalog.topics.size, other.catalog.overrides.size], [count, 3])
  yield* until(() => range(count).every((n) => other.cluster.leaderOf(`id-t${n}`, 0)?.nodeId === 1))
})

test("a search by time goes on past the extents that one statement looks at", function*() {
  const { log, site } = yield* newLeader({ cacheBytes: 0 })
  yield* write(log, [S.batchOf(range(15_000).map(() => ""), 1000)])
  yield* write(log, [S.batchOf(["late"], 2000)])
  // As if each early record had been committed alone. Only the 10,000th is ever read.
  const tenThousandth = S.batchOf(range(10_000).map(() => ""), 1000)
  yield* site.sql(
    `insert into extents select segment_id, n, 1000, 70, null, 0, case when n = 10000 then $1::bytea end
    from extents, generate_series(1, 14999) as n where end_offset = 15000`,
    [tenThousandth]
  )
  assert.equal(yield* log.findTimestamp(1500, 0), 15_000)
})

test("while a snapshot is held, a write visits no more rows than it did at first", function*() {
  const { log, node, site } = yield* newLeader({ leaseMs: 60_000 })
  const dump = yield* sessionOn(site)
  yield* Effect.forEach(["begin isolation level repeatable read", "select from cluster"], dump)
  const writes = 400
  for (const number of range(writes)) {
    yield* log.append(numbered([number])[0], 0)
    yield* log.saveSnapshot({ offset: number + 1, bytes: Uint8Array.of(1) })
  }
  assert.deepEqual(yield* numbersOf(log), range(writes))
  // A session hands in its counts as it ends.
  yield* node.stop
  yield* rowsBecome(site, `pg_stat_activity where datname = '${site.name}' and application_name = 'effect-broker'`, 0)
  const [{ changes, visits }] = yield* site.sql(`select
    (select sum(n_tup_upd)::int from pg_stat_user_tables where relname in ('logs', 'segments', 'members')) as changes,
    (select sum(idx_tup_read)::int from pg_stat_user_indexes) as visits`)
  assert.isBelow(changes, 10)
  assert.isAbove(visits, writes)
  assert.isBelow(visits, 20 * writes)
})
