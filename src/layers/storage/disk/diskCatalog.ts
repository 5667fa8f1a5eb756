/** The Catalog as a file with a line for each commit, rewritten from the state once most of it is history. */
import * as Effect from "effect/Effect"
import { CatalogState } from "../../../core/storage/CatalogState.ts"
import type { CatalogChange } from "../../../schema/CatalogChange.ts"
import { NEWLINE } from "../../../schema/storage/checkedLine.ts"
import { catalogLine } from "../../../schema/storage/folderFormat.ts"
import type { Catalog } from "../../../services/log/Catalog.ts"
import { Disk, type DiskFile } from "../../../services/log/Disk.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { catalogOf } from "../catalogOf.ts"
import type { Reserve } from "./Reserve.ts"
import { readWhole, replace } from "./smallFiles.ts"

/** The file is rewritten when it is this much over twice the size that it last needed. */
const HISTORY_BYTES = 256 * 1024

/**
 * Applies every line and returns their size. Each line was synced before the next was begun, so only the last can be
 * torn, and then it lacks its end or has holes. Anything else is damage, and to go on would delete topics.
 */
const replay = (path: string, stored: Uint8Array, state: CatalogState): number => {
  let at = 0
  for (let line = 1; at < stored.length || line === 1; line++) {
    const changes = catalogLine.decode(stored.subarray(at))
    const end = stored.indexOf(NEWLINE, at) + 1
    if (changes === undefined) {
      if (line > 1 && (end === 0 || (end === stored.length && stored.includes(0, at)))) break
      throw new StorageError({
        reason: "Unusable",
        message: `${path} is damaged at line ${line}: restore it from a backup`
      })
    }
    for (const change of changes) state.apply(change)
    at = end
  }
  return at
}

export const diskCatalog = Effect.fnUntraced(function*(
  path: string,
  clusterId: string,
  reserve: Reserve
): Effect.fn.Return<Catalog["Service"], StorageError, Disk> {
  const disk = yield* Disk
  const state = new CatalogState()
  const stored = (yield* attempt(() => readWhole(disk, path))) ?? new Uint8Array()
  let sizeBytes = yield* attempt(() => replay(path, stored, state))
  let neededBytes = stored.indexOf(NEWLINE)
  let failure: StorageError | undefined

  /** Changes the file and syncs it through one descriptor, which is then sure to hear of any error. */
  const change = (write: (file: DiskFile) => void) =>
    Effect.acquireUseRelease(
      attempt(() => disk.open(path, { create: false })),
      (file) => Effect.andThen(attempt(() => write(file)), file.sync),
      (file) => Effect.sync(file.close)
    )

  // A killed process may have left a whole line unsynced, and nothing may be built on it until it is safe.
  yield* change((file) => sizeBytes < stored.length && file.truncate(sizeBytes))
  if (sizeBytes < stored.length) {
    yield* Effect.logWarning(`Cut a torn write of ${stored.length - sizeBytes} bytes from the end of ${path}`)
  }

  const dropHistory = Effect.gen(function*() {
    const line = catalogLine.encode(state.toChanges())
    yield* replace(disk, path, line)
    sizeBytes = neededBytes = line.length
  }).pipe(Effect.catchIf((error) => error.reason === "Failed", () => Effect.void))

  const store = Effect.fnUntraced(
    function*(changes: ReadonlyArray<CatalogChange>) {
      if (failure !== undefined) return yield* failure
      if (sizeBytes > 2 * neededBytes + HISTORY_BYTES) yield* dropHistory
      const line = catalogLine.encode(changes)
      const makesRoom = changes.some((change) => change._tag === "DeleteTopic")
      // A failed write leaves part of a line with no end, which the next overwrites and a restart cuts.
      yield* change((file) => {
        const write = () => file.write(sizeBytes, line)
        return makesRoom ? reserve.withRoom(write) : write()
      })
      sizeBytes += line.length
    },
    Effect.tapError((error) => {
      if (error.reason !== "UnknownOutcome") return Effect.void
      const message = `${error.message}. Topics and settings cannot change until the broker restarts`
      failure = new StorageError({ reason: "Offline", message })
      return Effect.logError(message)
    })
  )

  return catalogOf(clusterId, state, store)
})
