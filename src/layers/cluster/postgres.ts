/** The Database on `@effect/sql-pg`, with its schema brought up to date. No message here repeats the URL. */
import * as PgPool from "@effect/sql-pg/PgPool"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import { laterSchema } from "../../fibers/cluster/follow.ts"
import { failed, within } from "../../fibers/cluster/within.ts"
import { migrationOf, MIGRATIONS, NEWS_CHANNEL, SCHEMA_NAME } from "../../schema/cluster/migrations.ts"
import * as Sql from "../../schema/cluster/statements.ts"
import type { StorageTraffic } from "../../services/cluster/Cluster.ts"
import { Database, STATEMENT_TIMEOUT_MS } from "../../services/cluster/Database.ts"
import type { StorageError } from "../../services/log/StorageError.ts"

/** Six kinds of urgent work each use one at a time, and a connection that timed out takes a while to go. */
const CONNECTIONS_MAX = { urgent: 8, bulk: 4 }
const MIGRATION_TIMEOUT_MS = 60_000
/** PostgreSQL's own limit. A row may hold the largest batch. */
const MESSAGE_BYTES_MAX = 2 ** 30

const SESSION = {
  search_path: SCHEMA_NAME,
  // Our functions take a lock, and then must see what its last holder did.
  default_transaction_isolation: "read committed",
  // A plan that was made while a table was empty is kept as the table grows.
  enable_seqscan: "off",
  plan_cache_mode: "force_generic_plan",
  jit: "off",
  // So that the server lets go of a broker that vanished in the middle of a statement.
  tcp_keepalives_idle: "3",
  tcp_keepalives_interval: "1",
  tcp_keepalives_count: "3"
}

const fromSqlError = ({ reason }: SqlError): StorageError =>
  failed(`PostgreSQL: ${reason.cause instanceof Error && reason.cause.message || reason.message}`)

/** A password with a bare `/`, `?` or `#` would be taken for a host or a database, and so be shown in errors. */
const isWellFormed = (url: string): boolean =>
  /^postgres(ql)?:\/\//.test(url) && URL.canParse(url) && !/^[^/]*\/\/[^/?#]*[/?#][^=]*@/.test(url)

export const connect = Effect.fnUntraced(function*(
  url: Redacted.Redacted,
  traffic: StorageTraffic
): Effect.fn.Return<Database["Service"], StorageError, Scope.Scope> {
  if (!isWellFormed(Redacted.value(url))) {
    return yield* failed(
      "The database's URL must look like postgres://user:password@host:5432/name, with any of /?#@% in the password percent-encoded"
    )
  }
  const { PGPASSWORD } = process.env
  const password = PGPASSWORD && new URL(Redacted.value(url)).password === "" ? Redacted.make(PGPASSWORD) : undefined
  const poolOf = (maxConnections: number) =>
    Effect.mapError(
      PgPool.make({
        url,
        password,
        maxConnections,
        applicationName: "effect-broker",
        startupParameters: SESSION,
        keepAlive: "5 seconds",
        maxMessageSize: MESSAGE_BYTES_MAX
      }),
      fromSqlError
    )
  const pools = { urgent: yield* poolOf(CONNECTIONS_MAX.urgent), bulk: yield* poolOf(CONNECTIONS_MAX.bulk) }
  const running = yield* FiberSet.make<unknown, SqlError>()

  /** Cancelling a statement waits for a server that may be gone, so that goes on behind the caller's back. */
  const bounded = <A>(work: Effect.Effect<A, SqlError>, timeoutMs: number): Effect.Effect<A, StorageError> =>
    Effect.acquireUseRelease(
      FiberSet.run(running, Effect.interruptible(work)),
      (fiber) => within(timeoutMs, "PostgreSQL")(Effect.mapError(Fiber.join(fiber), fromSqlError)),
      (fiber) => Effect.sync(() => fiber.interruptUnsafe())
    )

  const run: Database["Service"]["run"] = ({ decode, encode, lane, sql }, params, timeoutMs = STATEMENT_TIMEOUT_MS) =>
    Effect.suspend(() => {
      traffic.sqlStatementsTotal++
      const query = pools[lane].use((connection) => connection.query(sql, encode(params)))
      return Effect.map(bounded(query, timeoutMs), ({ rows }) => decode(rows))
    })

  const news = pools.urgent.reserve.pipe(
    Effect.flatMap((connection) => connection.listen(NEWS_CHANNEL)),
    Effect.map(Stream.fromQueue),
    Stream.unwrap,
    Stream.mapError(fromSqlError)
  )

  const migration = migrationOf(MIGRATIONS).map((sql) => ({ sql }))
  yield* bounded(pools.urgent.use((connection) => connection.batch(migration)), MIGRATION_TIMEOUT_MS)
  const [{ version }] = yield* run(Sql.readSchemaVersion, [])
  if (version > MIGRATIONS.length) return yield* laterSchema(version)
  return Database.of({ run, news })
})
