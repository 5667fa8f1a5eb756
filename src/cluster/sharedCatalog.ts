/**
 * The Catalog of a cluster. The database takes a commit only on top of the very version that this broker has checked it
 * against. If the version has moved, the broker catches up and checks again: changes to other entries do not matter,
 * and a change to one of the commit's own makes it "Stale".
 */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import { createHash, randomUUID } from "node:crypto"
import type { CatalogChange } from "../schema/CatalogChange.ts"
import { Catalog } from "../services/Catalog.ts"
import { Database, within } from "../services/clusterStorage.ts"
import { StorageError } from "../services/StorageError.ts"
import * as Sql from "./postgres/statements.ts"
import { isRemoval, keyOf } from "./state/CatalogCopy.ts"
import type { View } from "./View.ts"

/** A broker that falls further behind than this reads the whole Catalog again. */
const VERSIONS_REMEMBERED = 10_000
const COMMIT_TIMEOUT_MS = 10_000
const RESOLVE = { schedule: Schedule.spaced(100), times: 20 }

const rowsOf = (changes: ReadonlyArray<CatalogChange>) => {
  const latest = [...new Map(changes.map((change, ordinal) => [keyOf(change), { change, ordinal }]))]
  return {
    entries: latest.map(([key, { change, ordinal }]) => ({
      // A resource's name is a client's text, which may be too long for an index or hold what PostgreSQL refuses.
      key: createHash("sha256").update(key, "utf16le").digest("base64url"),
      ordinal,
      isRemoval: isRemoval(change),
      change: JSON.stringify(change)
    })),
    topics: latest.flatMap(([, { change }]) =>
      change._tag === "PutTopic"
        ? { id: change.topic.id, count: change.topic.partitionCount }
        : change._tag === "DeleteTopic"
        ? { id: change.id, count: 0 }
        : []
    )
  }
}

export const sharedCatalog = Effect.fnUntraced(function*(
  clusterId: string,
  { catalog: copy }: View,
  refresh: Effect.Effect<void, StorageError>
): Effect.fn.Return<Catalog["Service"], never, Database> {
  const database = yield* Database
  const oneAtATime = Semaphore.makeUnsafe(1)

  const commit = Effect.fnUntraced(function*(changes: ReadonlyArray<CatalogChange>, decidedOn: number) {
    const { entries, topics } = rowsOf(changes)
    const token = randomUUID()
    let mayBeStored = false

    const store = Effect.gen(function*() {
      while (!mayBeStored) {
        const conflict = copy.conflictOf(changes, decidedOn)
        if (conflict !== undefined) return yield* new StorageError({ reason: "Stale", message: conflict })
        mayBeStored = true
        const send = database.run(Sql.commitCatalog, [copy.version, token, entries, topics, VERSIONS_REMEMBERED])
        mayBeStored = (yield* Effect.retry(send, RESOLVE))[0].isDone
        yield* Effect.retry(refresh, RESOLVE)
      }
    })

    yield* oneAtATime.withPermit(store).pipe(
      within(COMMIT_TIMEOUT_MS, "Changing the catalog"),
      Effect.mapError((error) =>
        mayBeStored ? new StorageError({ reason: "UnknownOutcome", message: error.message }) : error
      )
    )
  })

  return Catalog.of({
    clusterId,
    topics: copy.state.topics,
    overrides: copy.state.overrides,
    get producerIdsReserved() {
      return copy.state.producerIdsReserved
    },
    onChange: copy.state.changes.onChange,
    // The version is taken as the caller decides, not when the Effect gets its turn.
    commit: (changes) => commit(changes, copy.version)
  })
})
