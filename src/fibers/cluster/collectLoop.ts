/**
 * Frees what no log refers to. The member with the lowest node id does it, and it does no harm if two do.
 *
 * A slow reader is safe because a dropped segment keeps its extents for the grace. A slow uploader is safe because
 * only objects before the horizon are judged, and the database refuses to commit those.
 */
import * as Effect from "effect/Effect"
import { isObjectName, objectNamePrefix } from "../../schema/cluster/rows.ts"
import * as Sql from "../../schema/cluster/statements.ts"
import { Database } from "../../services/cluster/Database.ts"
import { OBJECTS_PER_REQUEST_MAX, type ObjectStore } from "../../services/cluster/ObjectStore.ts"
import { makeRationedLog } from "../rationedLog.ts"
import type { View } from "./View.ts"

const ROUNDS_PER_GRACE = 10
const SWEEP_ROWS_MAX = 5000
const SWEEP_BYTES_MAX = 64 * 2 ** 20
/** Listing finds only orphans, which are rare, so it goes round the folder at a leisurely pace. */
const LISTINGS_PER_ROUND_MAX = 10

export const collectLoop = Effect.fnUntraced(function*(
  view: View,
  objects: ObjectStore | undefined,
  graceMs: number
): Effect.fn.Return<never, never, Database> {
  const database = yield* Database
  const warn = yield* makeRationedLog

  const sweep = Effect.repeat(database.run(Sql.sweep, [graceMs, SWEEP_ROWS_MAX, SWEEP_BYTES_MAX]), {
    while: ([{ hasMore }]) => hasMore
  })

  const findOrphans = Effect.fnUntraced(function*(objects: ObjectStore, horizon: string) {
    let [{ listedUpTo }] = yield* database.run(Sql.advanceHorizon, [horizon])
    for (let listings = 0; listings < LISTINGS_PER_ROUND_MAX; listings++) {
      const names = yield* objects.list(listedUpTo)
      const old = names.filter((name) => name < horizon)
      listedUpTo = old.length === names.length ? old.at(-1) ?? "" : ""
      yield* database.run(Sql.suspectListed, [old.filter(isObjectName), listedUpTo])
      if (listedUpTo === "") return
    }
  })

  const removeUnused = Effect.fnUntraced(function*(objects: ObjectStore) {
    while (true) {
      const suspects = yield* database.run(Sql.judgeSuspects, [OBJECTS_PER_REQUEST_MAX])
      if (suspects.length === 0) return
      const unused = suspects.filter(({ isUsed }) => !isUsed).map(({ object }) => object)
      if (unused.length > 0) yield* objects.remove(unused)
      yield* database.run(Sql.dismissSuspects, [suspects.map(({ object }) => object)])
    }
  })

  const round = Effect.gen(function*() {
    const { lease } = view
    if (lease === undefined || view.layout.members.at(0)?.session !== lease.session) return
    yield* sweep
    if (objects === undefined) return
    yield* findOrphans(objects, objectNamePrefix(lease.databaseTimeMs - graceMs))
    yield* removeUnused(objects)
  })

  while (true) {
    yield* Effect.sleep(graceMs / ROUNDS_PER_GRACE)
    yield* Effect.catch(round, ({ message }) => warn(`Collecting deleted records failed. ${message}`))
  }
})
