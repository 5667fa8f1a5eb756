/**
 * The Database on `@effect/sql-pg`, with its schema brought up to date. No message here repeats the URL.
 *
 * A connection on which a statement fails is never used again. One that breaks, falls silent or turns out to take no
 * writes takes all the others with it: they lead to the same server, and each would cost a statement to find that out.
 */
import type { PgConnection } from "@effect/sql-pg/PgConnection"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Option from "effect/Option"
import * as Pool from "effect/Pool"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import type { StorageTraffic } from "../../services/Cluster.ts"
import { Database, failed, STATEMENT_TIMEOUT_MS, within } from "../../services/clusterStorage.ts"
import type { StorageError } from "../../services/StorageError.ts"
import { readDatabaseUrl } from "./databaseUrl.ts"
import { laterSchema, migrationOf, MIGRATIONS, NEWS_CHANNEL } from "./migrations.ts"
import {
  checkWritable,
  codeOf,
  complaintOf,
  makeSessionOpener,
  orCut,
  type PostgresSession
} from "./postgresSessions.ts"
import * as Sql from "./statements.ts"

/** Six kinds of urgent work each use one at a time, and a connection that timed out takes a while to go. One more listens. */
const CONNECTIONS_MAX = { urgent: 7, bulk: 4 }
const IDLE_TIMEOUT_MS = 60_000
/** It may index a large table. It gives up by itself if it cannot get its locks. */
const MIGRATION_TIMEOUT_MS = 30 * 60_000
/** A server that takes longer to cancel a statement is not slow but gone. */
const CANCEL_TIMEOUT_MS = 1000
/** A listener has nothing to send, so it would not notice that it hears nothing. */
const LISTENER_CHECK_MS = 5000

type Lane = keyof typeof CONNECTIONS_MAX

interface Pooled extends PostgresSession {
  isBusy: boolean
  /** Takes it out of its pool, as soon as it is not busy. */
  readonly retire: () => void
}

const fromServer = (message: string): StorageError => failed(`PostgreSQL: ${message}`)
const fromSqlError = (error: SqlError): StorageError => fromServer(complaintOf(error))

/** The connection broke, or the server is read-only, shutting down or starting. */
const isServerLost = ({ reason }: SqlError): boolean =>
  reason._tag === "ConnectionError" || /^(25006|57P0[1-4])$/.test(codeOf(reason.cause))

const makePools = Effect.fnUntraced(function*(open: Effect.Effect<PostgresSession, StorageError, Scope.Scope>) {
  // Closed last, since it ends the waits of all the rest.
  const inBackground = yield* FiberSet.makeRuntime<never, void, never>()
  const all = new Set<Pick<Pooled, "retire">>()
  const retired = new WeakSet<Pooled>()
  const retireAll = (): void => [...all].forEach((session) => session.retire())

  const poolOf = (lane: Lane): Effect.Effect<Pool.Pool<Pooled, StorageError>, never, Scope.Scope> => {
    const acquire = Effect.gen(function*() {
      const session: Pooled = {
        ...yield* open,
        isBusy: false,
        retire: () => {
          retired.add(session)
          if (!session.isBusy && all.delete(session)) inBackground(Pool.invalidate(pools[lane], session))
        }
      }
      yield* Effect.acquireRelease(Effect.sync(() => all.add(session)), () => Effect.sync(() => all.delete(session)))
      session.wire.once("close", session.retire)
      return session
    })
    const lifetime = { timeToLive: IDLE_TIMEOUT_MS, timeToLiveStrategy: "usage" } as const
    return Pool.makeWithTTL({ acquire, min: 0, max: CONNECTIONS_MAX[lane], ...lifetime })
  }
  const pools = { urgent: yield* poolOf("urgent"), bulk: yield* poolOf("bulk") }
  const running = yield* FiberSet.make<unknown, StorageError>()

  const putBack = (lane: Lane, session: Pooled, failure: SqlError | undefined): Effect.Effect<void> => {
    if (failure !== undefined && isServerLost(failure)) retireAll()
    session.isBusy = false
    if (failure === undefined && !retired.has(session) && !session.wire.destroyed) return Effect.void
    return Pool.invalidate(pools[lane], session)
  }

  /** Cancelling a statement waits for a server that may be gone, so that goes on behind the caller's back. */
  const bounded = <A>(
    work: Effect.Effect<A, StorageError>,
    sessionInUse: () => Pooled | undefined,
    timeoutMs: number
  ): Effect.Effect<A, StorageError> =>
    Effect.acquireUseRelease(
      FiberSet.run(running, Effect.interruptible(work)),
      (fiber) => within(timeoutMs, "PostgreSQL")(Fiber.join(fiber)),
      (fiber) =>
        Effect.sync(() => {
          if (fiber.pollUnsafe() !== undefined) return
          fiber.interruptUnsafe()
          const giveUp = Effect.sync(() => {
            sessionInUse()?.cut()
            retireAll()
          })
          const cancelled = Effect.asVoid(Fiber.await(fiber))
          inBackground(Effect.timeoutOrElse(cancelled, { duration: CANCEL_TIMEOUT_MS, orElse: () => giveUp }))
        })
    )

  const use = <A>(
    lane: Lane,
    work: (connection: PgConnection) => Effect.Effect<A, SqlError>,
    timeoutMs: number
  ): Effect.Effect<A, StorageError> => {
    let inUse: Pooled | undefined
    const borrowing = Pool.use(pools[lane], (session) => {
      inUse = session
      session.isBusy = true
      return Effect.onExit(work(session.connection), (exit) => {
        inUse = undefined
        const failure = Exit.isFailure(exit) ? Option.getOrUndefined(Cause.findErrorOption(exit.cause)) : undefined
        return putBack(lane, session, failure)
      }).pipe(Effect.mapError(fromSqlError))
    })
    return bounded(borrowing, () => inUse, timeoutMs)
  }

  const news = Stream.unwrap(Effect.gen(function*() {
    const session = yield* open
    const listener = { retire: session.cut }
    const connection = yield* session.connection.pin
    const listen = Effect.mapError(connection.listen(NEWS_CHANNEL), fromSqlError)
    const notifications = yield* orCut(session, STATEMENT_TIMEOUT_MS, listen)
    yield* Effect.acquireRelease(Effect.sync(() => all.add(listener)), () =>
      Effect.sync(() => {
        all.delete(listener)
        // Before the client can wait for a silent server to confirm UNLISTEN.
        session.cut()
      }))
    yield* orCut(session, STATEMENT_TIMEOUT_MS, checkWritable(connection)).pipe(
      Effect.delay(LISTENER_CHECK_MS),
      Effect.forever,
      Effect.catch(() => Effect.sync(retireAll)),
      Effect.forkScoped
    )
    return Stream.mapError(Stream.fromQueue(notifications), fromSqlError)
  }))

  return { use, news }
})

export const connect = Effect.fnUntraced(function*(
  url: Redacted.Redacted,
  traffic: StorageTraffic
): Effect.fn.Return<Database["Service"], StorageError, Scope.Scope> {
  const meaning = yield* Effect.mapError(
    Effect.fromResult(readDatabaseUrl(url, process.env)),
    ({ message }) => failed(message)
  )
  for (const warning of meaning.warnings) yield* Effect.logWarning(warning)
  const open = yield* makeSessionOpener(meaning)
  const { news, use } = yield* makePools(Effect.mapError(open, ({ message }) => fromServer(message)))

  const run: Database["Service"]["run"] = ({ decode, encode, lane, sql }, params, timeoutMs = STATEMENT_TIMEOUT_MS) =>
    Effect.suspend(() => {
      traffic.sqlStatementsTotal++
      const values = encode(params)
      return Effect.map(use(lane, (connection) => connection.query(sql, values), timeoutMs), ({ rows }) => decode(rows))
    })

  // A role's limits are meant for ordinary work. The last of these came with PostgreSQL 17.
  const untimed = `select set_config(name, '0', true) from pg_settings
    where name in ('statement_timeout', 'lock_timeout', 'transaction_timeout')`
  const migration = [untimed, ...migrationOf(MIGRATIONS)].map((sql) => ({ sql }))
  yield* use("urgent", (connection) => connection.batch(migration), MIGRATION_TIMEOUT_MS)
    .pipe(Effect.withSpan("Database.migrate"))
  const [{ version }] = yield* run(Sql.readSchemaVersion, [])
  if (version > MIGRATIONS.length) return yield* laterSchema(version)
  return Database.of({ run, news })
})
