/**
 * Frees what is on record as deleted or abandoned, and moves the cluster's time on. The member with the lowest node id
 * does it, and it does no harm if two do.
 *
 * A slow reader is safe because a dropped segment keeps its extents for the grace. A slow uploader is safe because
 * only objects before the horizon are judged, and the database refuses to commit those.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Sql from "../cluster/postgres/statements.ts"
import type { View } from "../cluster/View.ts"
import { makeRationedLog } from "../runtime/rationedLog.ts"
import { isObjectName } from "../schema/clusterRows.ts"
import { Database, OBJECTS_PER_REQUEST_MAX, type ObjectStore } from "../services/clusterStorage.ts"
import type { StorageError } from "../services/StorageError.ts"

const ROUNDS_PER_GRACE = 10
const SWEEP_ROWS_MAX = 5000
const SWEEP_BYTES_MAX = 64 * 2 ** 20
/** Listing finds only orphans, which are rare, so it goes round the folder at a leisurely pace. */
const LISTINGS_PER_ROUND_MAX = 10

/** Records this broker's uploads that are this old and were never committed. It does no harm if one is after all. */
export const recordAbandoned = Effect.fnUntraced(function*(
  { nowMs, unsettledUploads }: View,
  ageMs: number,
  timeoutMs?: number
): Effect.fn.Return<void, StorageError, Database> {
  const names = [...unsettledUploads].flatMap(([name, sinceMs]) => nowMs - sinceMs >= ageMs ? name : []).sort()
  if (names.length === 0) return
  yield* (yield* Database).run(Sql.recordAbandoned, [names[0], names[names.length - 1]], timeoutMs)
  for (const name of names) unsettledUploads.delete(name)
})

export const collectLoop = Effect.fnUntraced(function*(
  view: View,
  objects: ObjectStore | undefined,
  graceMs: number
): Effect.fn.Return<never, never, Database> {
  const database = yield* Database
  const warn = yield* makeRationedLog
  const pauseMs = Math.ceil(graceMs / ROUNDS_PER_GRACE)
  /** Of this pass through the listing. */
  let strays: { readonly count: number; readonly first: string; readonly last: string } | undefined
  let straysReported = 0

  const sweep = Effect.repeat(database.run(Sql.sweep, [graceMs, SWEEP_ROWS_MAX, SWEEP_BYTES_MAX]), {
    while: ([{ hasMore }]) => hasMore
  })

  const reportStrays = Effect.suspend(() => {
    const found = strays
    const isNews = found !== undefined && found.count !== straysReported
    strays = undefined
    straysReported = found?.count ?? 0
    return isNews
      ? warn(
        `Keeping objects that the database has no record of: ${found.count}, from ${found.first} to ${found.last}. ` +
          `A crash of every broker leaves a few, and a restore of the database leaves all that it missed`
      )
      : Effect.void
  })

  const findOrphans = Effect.fnUntraced(function*(objects: ObjectStore) {
    const [{ horizon, ...last }] = yield* database.run(Sql.readListing, [])
    let { listedUpTo } = last
    for (let listings = 0; listings < LISTINGS_PER_ROUND_MAX; listings++) {
      const names = yield* objects.list(listedUpTo)
      const old = names.filter((name) => name < horizon)
      listedUpTo = old.length === names.length ? old.at(-1) ?? "" : ""
      const [listed] = yield* database.run(Sql.suspectListed, [old.filter(isObjectName), listedUpTo])
      for (const name of listed.strays) {
        strays = { count: (strays?.count ?? 0) + 1, first: strays?.first ?? name, last: name }
      }
      if (listedUpTo === "") return yield* reportStrays
    }
  })

  const removeUnused = Effect.fnUntraced(function*(objects: ObjectStore) {
    while (true) {
      const [{ unused }] = yield* database.run(Sql.judgeSuspects, [OBJECTS_PER_REQUEST_MAX])
      if (unused === null) return
      if (unused.length === 0) continue
      const outcome = yield* Effect.result(objects.remove(unused))
      const left = new Set(Result.isFailure(outcome) ? unused : outcome.success.map(({ name }) => name))
      yield* database.run(Sql.dismissSuspects, [unused.filter((name) => !left.has(name)), [...left], graceMs])
      const kept = yield* Effect.fromResult(outcome)
      if (kept.length === 0) continue
      yield* warn(
        `The object store would not delete ${kept.length} objects, such as ${kept[0].name}. ${kept[0].reason}`
      )
    }
  })

  /** No part of a round depends on the success of another. */
  const attempt = <R>(part: Effect.Effect<unknown, StorageError, R>): Effect.Effect<unknown, never, R> =>
    Effect.catch(part, ({ message }) => warn(`Collecting deleted records failed. ${message}`))

  while (true) {
    yield* Effect.sleep(pauseMs)
    const { lease } = view
    if (lease === undefined) continue
    yield* attempt(recordAbandoned(view, pauseMs))
    if (view.layout.members.at(0)?.session !== lease.session) continue
    yield* attempt(database.run(Sql.advanceTime, [lease.session, pauseMs, graceMs]))
    yield* attempt(sweep)
    if (objects === undefined) continue
    yield* attempt(findOrphans(objects))
    yield* attempt(removeUnused(objects))
  }
})
