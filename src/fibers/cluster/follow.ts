/**
 * Keeps the View up to date with the database, and repairs the spread of leaders whenever it finds it uneven. There is
 * no controller: any broker may propose moves, and the first proposal for a version of the layout wins.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { MIGRATIONS } from "../../schema/cluster/migrations.ts"
import * as Sql from "../../schema/cluster/statements.ts"
import { Database, STATEMENT_TIMEOUT_MS } from "../../services/cluster/Database.ts"
import { StorageError } from "../../services/log/StorageError.ts"
import { Supervision } from "../../services/Supervision.ts"
import type { View } from "./View.ts"
import { within } from "./within.ts"

/** Notifications only hurry things: they are lost with their connection. */
const POLL_MS = 1000
/** Others are making progress if this many proposals lose, and the next round takes up what is left. */
const PROPOSALS_MAX = 3

export const laterSchema = (version: number): StorageError =>
  new StorageError({
    reason: "Unusable",
    message: `The database has schema version ${version}, and this broker knows ${MIGRATIONS.length}: upgrade it`
  })

const wentBack = new StorageError({
  reason: "Unusable",
  message: "The database has lost commits, as after a restore or a failover to a lagging standby: restart every broker"
})

/** Yields `refresh`, once the View has been filled. */
export const follow = Effect.fnUntraced(function*(
  view: View
): Effect.fn.Return<Effect.Effect<void, StorageError>, StorageError, Database | Supervision | Scope.Scope> {
  const database = yield* Database
  const { supervise } = yield* Supervision
  const { catalog, layout } = view
  const oneAtATime = Semaphore.makeUnsafe(1)
  const hasNews = Latch.makeUnsafe()
  let evenVersion = 0
  let roundsBegun = 0
  let lastRoundDone = 0

  const read = Effect.gen(function*() {
    const [news] = yield* database.run(Sql.readNews, [catalog.version, layout.version])
    if (news.schemaVersion > MIGRATIONS.length) return yield* laterSchema(news.schemaVersion)
    if (news.catalogVersion < catalog.version || news.layoutVersion < layout.version) return yield* wentBack
    const changes = catalog.advance(news)
    const hasMoved = news.layoutVersion > layout.version
    layout.apply(news, changes.flatMap((change) => change._tag === "DeleteTopic" ? change.id : []))
    for (const change of changes) catalog.state.apply(change)
    if (hasMoved) view.notify()
  })

  const round = Effect.gen(function*() {
    const number = ++roundsBegun
    yield* read
    for (let proposals = 0; proposals < PROPOSALS_MAX && evenVersion < layout.version; proposals++) {
      const moves = layout.moves()
      if (moves.length === 0) evenVersion = layout.version
      else yield* Effect.andThen(database.run(Sql.assignLeaders, [layout.version, moves]), read)
    }
    lastRoundDone = number
  })

  /** All who wait share the next round. */
  const refresh = Effect.suspend(() => {
    const wanted = roundsBegun + 1
    return oneAtATime.withPermit(Effect.suspend(() => lastRoundDone >= wanted ? Effect.void : round))
  }).pipe(within(2 * STATEMENT_TIMEOUT_MS, "Catching up with PostgreSQL"))

  const followLoop = Effect.gen(function*() {
    while (true) {
      yield* Effect.timeoutOption(hasNews.await, POLL_MS)
      hasNews.closeUnsafe()
      // The lease's loop reports an outage.
      yield* Effect.catchIf(refresh, ({ reason }) => reason === "Failed", () => Effect.void)
    }
  })

  const listenLoop = Stream.runForEachArray(database.news, () => hasNews.open).pipe(
    Effect.ignore,
    Effect.repeat(Schedule.spaced(POLL_MS))
  )

  yield* supervise("cluster notifications", listenLoop)
  yield* refresh
  yield* supervise("cluster follower", followLoop)
  return refresh
})
