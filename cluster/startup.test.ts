import * as PgConnection from "@effect/sql-pg/PgConnection"
import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { migrationOf, MIGRATIONS } from "../src/cluster/postgres/migrations.ts"
import * as S from "../test/log/support.ts"
import { PASSWORD } from "./support/servers.ts"
import { newLeader, newSite, test } from "./support/site.ts"

const refusalOf = Effect.fnUntraced(function*(site, options) {
  const error = yield* Effect.flip(site.observer(9, options))
  assert.equal(error.reason, "Unusable")
  assert.notInclude(JSON.stringify(error), PASSWORD)
  return error.message
})

test("brokers that start at once on an empty database found one cluster", function*() {
  const site = yield* newSite({ hasObjects: true })
  const nodes = yield* Effect.forEach([1, 2, 3], (id) => site.node(id), { concurrency: "unbounded" })
  assert.equal(new Set(nodes.map(({ catalog }) => catalog.clusterId)).size, 1)
  assert.deepEqual(yield* site.sql("select version from schema_version"), [{ version: MIGRATIONS.length }])
  assert.include(yield* refusalOf(site, { clusterId: "another" }), nodes[0].catalog.clusterId)
})

test("a later release migrates once, wholly or not at all, and this one then refuses the database", function*() {
  const { log, node, site } = yield* newLeader()
  yield* S.write(log, S.numbered([0]))
  yield* node.stop
  const migrate = (...steps) =>
    Effect.flatMap(
      PgConnection.make({ url: Redacted.make(site.url), startupParameters: { search_path: "effect_broker" } }),
      (connection) => connection.batch(migrationOf([...MIGRATIONS, ...steps]).map((sql) => ({ sql })))
    )
  const step = "alter table logs add later int;"
  yield* Effect.flip(migrate(step, "perform 1 / 0;"))
  assert.deepEqual(yield* site.sql("select version from schema_version"), [{ version: MIGRATIONS.length }])
  yield* Effect.all([migrate(step), migrate(step), migrate(step)], { concurrency: 3 })
  assert.deepEqual(yield* site.sql("select heads.end_offset::int, later from logs, heads"), [{
    end_offset: 1,
    later: null
  }])
  assert.include(yield* refusalOf(site), `schema version ${MIGRATIONS.length + 1}`)
})

const betrayals = {
  "update schema_version set version = 99": "upgrade it",
  "update cluster set catalog_version = 0": "has lost commits"
}
for (const [sql, message] of Object.entries(betrayals)) {
  test(`a running broker stops following after "${sql}"`, function*() {
    const { node, site } = yield* newLeader()
    yield* site.sql(sql)
    const error = yield* Effect.flip(node.cluster.refresh)
    assert.equal(error.reason, "Unusable")
    assert.include(error.message, message)
  })
}

test("an object store can be added to a cluster, and then not left out or swapped", function*() {
  const { log, node, site } = yield* newLeader()
  yield* S.write(log, S.numbered([0]))
  yield* node.stop
  const { objectStore } = site
  const next = yield* (yield* site.node(1, { objectStore, cacheBytes: 0 })).open()
  yield* S.write(next, S.numbered([1]))
  assert.deepEqual(yield* S.numbersOf(next), [0, 1])
  assert.lengthOf(yield* site.objectKeys, 1)
  assert.include(yield* refusalOf(site), "name it here too")
  assert.include(yield* refusalOf(site, { objectStore: { ...objectStore, url: `${objectStore.url}/else` } }), "lacks")
})

test("a wrong address or password gives its cause, and never the password", function*() {
  const site = yield* newSite()
  const database = (url) => refusalOf(site, { databaseUrl: Redacted.make(url) })
  assert.include(yield* database(site.url.replace(PASSWORD, `${PASSWORD}-wrong`)), "password authentication failed")
  assert.include(yield* database(`${site.url}_missing`), "does not exist")
  assert.include(yield* database(site.url.replace("postgres:", "mysql:")), "must look like")
  // Were these taken as they stand, they would still name only this server.
  const { host } = new URL(site.url)
  for (const mark of "/?#") {
    assert.include(yield* database(`postgres://${host}${mark}${PASSWORD}@${host}/x`), "percent-encoded")
    assert.include(yield* database(`postgres://postgres:a@${host}${mark}${PASSWORD}@${host}/x`), "percent-encoded")
  }

  const objects = (options) => refusalOf(site, { objectStore: { ...site.objectStore, ...options } })
  assert.include(yield* objects({ url: `s3://key:${PASSWORD}@records` }), "no credentials")
  assert.include(
    yield* objects({ endpoint: site.objectStore.endpoint.replace("//", `//a:${PASSWORD}@`) }),
    "no credentials"
  )
  assert.include(yield* objects({ credentials: { accessKeyId: "test-key", secretAccessKey: PASSWORD } }), "signature")
})
