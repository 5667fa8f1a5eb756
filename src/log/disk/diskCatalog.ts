/**
 * The Catalog as a file with a line for each commit, rewritten from the state once most of it is history. A second
 * file marks how far it has come. Between the commits go notes of which partitions have folders.
 */
import { crc32c } from "@node-rs/crc32"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { join } from "node:path"
import type { CatalogChange } from "../../schema/CatalogChange.ts"
import {
  catalogLine,
  type CatalogMark,
  catalogMarkLine,
  type CatalogRecord,
  FileName,
  FORMAT,
  NEWLINE
} from "../../schema/storage/folderFormat.ts"
import type { Catalog } from "../../services/Catalog.ts"
import type { DiskFile } from "../../services/Disk.ts"
import { attempt, StorageError } from "../../services/StorageError.ts"
import { Supervision } from "../../services/Supervision.ts"
import { catalogOf } from "../catalogOf.ts"
import type { Claimed } from "./claimFolder.ts"
import type { DataFolder } from "./PartitionFolder.ts"
import type { FolderRegister, StoredCatalog } from "./readCatalog.ts"
import { overwrite, replace, syncFile } from "./smallFiles.ts"

/** The file is rewritten when it is this much over twice the size that it last needed. */
const HISTORY_BYTES = 256 * 1024
/** Notes are gathered for this long, and so are syncs of the mark. Nothing that is acknowledged waits for either. */
const NOTES_DELAY_MS = 1000
/** More than a broker can hand out. */
const PRODUCER_IDS_PER_MS = 1000
/** Half of what a number holds exactly, whatever the clock says. */
const FIRST_PRODUCER_ID_MAX = 2 ** 52

export interface FolderNotes {
  readonly register: FolderRegister
  /** The partition has a folder. */
  readonly made: (topicId: string, index: number) => void
  /** The deleted topic has none left. */
  readonly cleared: (topicId: string) => void
  /** Syncs the data folder's names, and then stores what has been noted about them. */
  readonly flush: Effect.Effect<void, StorageError>
}

/** The one line that a file is rewritten to, and the mark of its end. */
export const rewritten = (
  { register, state }: Pick<StoredCatalog, "register" | "state">,
  generation: number
): { readonly line: Uint8Array; readonly end: CatalogMark } => {
  const line = catalogLine.encode({ generation, changes: state.toChanges(), ...register.toRecord() })
  const { producerIdsReserved } = state
  return { line, end: { generation, sizeBytes: line.length, checksum: crc32c(line), producerIdsReserved } }
}

export const diskCatalog = Effect.fnUntraced(function*(
  { directory, disk, reserve }: DataFolder,
  { clusterId, format }: Claimed,
  stored: StoredCatalog
): Effect.fn.Return<{ catalog: Catalog["Service"]; notes: FolderNotes }, StorageError, Supervision | Scope.Scope> {
  const { register, state } = stored
  const [path, markPath] = [FileName.catalog, FileName.catalogMark].map((name) => join(directory, name))
  let { end } = stored
  let neededBytes = stored.bytes.indexOf(NEWLINE)
  let failure: StorageError | undefined

  const writing = Semaphore.makeUnsafe(1)
  const flushing = Semaphore.makeUnsafe(1)
  const hasNews = Latch.makeUnsafe()
  let isMarkSafe = true
  const made = new Map<string, Set<number>>()
  const cleared = new Set<string>()

  /** Changes the file and syncs it through one descriptor, which is then sure to hear of any error. */
  const change = (write: (file: DiskFile) => void) =>
    Effect.acquireUseRelease(
      attempt(() => disk.open(path, { create: false })),
      (file) => Effect.andThen(attempt(() => write(file)), file.sync),
      (file) => Effect.sync(file.close)
    )

  const writeMark = attempt(() => overwrite(disk, markPath, catalogMarkLine.encode(end)))
  const secureMark = Effect.andThen(writeMark, syncFile(disk, markPath))
  /** A mark that is behind only vouches for less. */
  const moveMark = Effect.suspend(() => {
    isMarkSafe = false
    hasNews.openUnsafe()
    return Effect.ignore(writeMark)
  })

  /** A failed write leaves part of a line with no end, which the next overwrites and a restart cuts. */
  const append = Effect.fnUntraced(function*(line: Uint8Array, makesRoom: boolean) {
    yield* change((file) => {
      const write = () => file.write(end.sizeBytes, line)
      return makesRoom ? reserve.withRoom(write) : write()
    })
    end = { ...end, sizeBytes: end.sizeBytes + line.length, checksum: crc32c(line, end.checksum) }
  })

  const appendNote = (note: CatalogRecord) =>
    Effect.map(append(catalogLine.encode(note), note.cleared !== undefined), () => register.applyRecord(note))

  const inTurn = (write: Effect.Effect<void, StorageError>) =>
    Effect.suspend(() => failure === undefined ? write : Effect.fail(failure)).pipe(
      Effect.tapError((error) => {
        if (error.reason !== "UnknownOutcome") return Effect.void
        const message = `${error.message}. Topics and settings cannot change until the broker restarts`
        failure = new StorageError({ reason: "Offline", message })
        return Effect.logError(message)
      }),
      Effect.uninterruptible,
      (effect) => writing.withPermit(effect)
    )

  const dropHistory = Effect.gen(function*() {
    const next = rewritten({ register, state }, end.generation + 1)
    yield* replace(disk, path, next.line)
    end = next.end
    neededBytes = end.sizeBytes
  }).pipe(Effect.catchIf((error) => error.reason === "Failed", () => Effect.void))

  const store = Effect.fnUntraced(function*(changes: ReadonlyArray<CatalogChange>) {
    if (end.sizeBytes > 2 * neededBytes + HISTORY_BYTES) yield* dropHistory
    const reservation = changes.findLast((change) => change._tag === "ReserveProducerIds")
    if (reservation !== undefined) {
      end = { ...end, producerIdsReserved: Math.max(end.producerIdsReserved, reservation.upTo) }
      yield* secureMark
    }
    yield* append(catalogLine.encode(changes), changes.some((change) => change._tag === "DeleteTopic"))
    for (const change of changes) {
      register.applyChange(change)
      if (change._tag === "DeleteTopic") made.delete(change.id)
      if (change._tag === "PutTopic") cleared.delete(change.topic.id)
    }
    yield* moveMark
  }, inTurn)

  const noteMade = (topicId: string, index: number) => {
    if (!state.topics.has(topicId) || register.made.get(topicId)?.has(index)) return
    made.set(topicId, (made.get(topicId) ?? new Set<number>()).add(index))
    hasNews.openUnsafe()
  }

  const flush = flushing.withPermit(Effect.gen(function*() {
    const note = {
      ...made.size > 0 && { made: Array.from(made, ([id, indexes]) => [id, [...indexes]] as const) },
      ...cleared.size > 0 && { cleared: [...cleared] }
    }
    if (note.made === undefined && note.cleared === undefined) return
    yield* disk.syncDirectory(directory)
    yield* inTurn(Effect.andThen(appendNote(note), moveMark))
    for (const id of note.cleared ?? []) cleared.delete(id)
    for (const [id, indexes] of note.made ?? []) {
      for (const index of indexes) made.get(id)?.delete(index)
      if (made.get(id)?.size === 0) made.delete(id)
    }
  }))

  /** What fails is tried again with the next news, or at the stop. */
  const catchUp = Effect.gen(function*() {
    yield* Effect.ignore(flush)
    if (isMarkSafe) return
    isMarkSafe = true
    if (!(yield* Effect.isSuccess(secureMark))) isMarkSafe = false
  }).pipe(Effect.uninterruptible)

  // A killed process may have left a whole line unsynced, and nothing may be built on it until it is safe.
  const tornBytes = stored.bytes.length - end.sizeBytes
  yield* change((file) => tornBytes > 0 && file.truncate(end.sizeBytes))
  if (tornBytes > 0) yield* Effect.logWarning(`Cut a torn write of ${tornBytes} bytes from the end of ${path}`)

  if (stored.mark === undefined) {
    if (format === FORMAT) yield* Effect.logWarning(`${markPath} is missing or damaged, so ${path} is taken on trust`)
    const superseded = register.superseded()
    if (superseded.length > 0) yield* appendNote({ cleared: superseded })
    yield* replace(disk, markPath, catalogMarkLine.encode(end), reserve.withRoom)
  } else if (stored.mark.generation < end.generation || stored.mark.sizeBytes < end.sizeBytes) {
    // So may it have left the rewritten file's name.
    if (stored.mark.generation < end.generation) yield* disk.syncDirectory(directory)
    yield* moveMark
  }

  // The whole folder may be a backup, whose later producers live on. Only the clock has not gone back with it.
  if (format !== undefined) {
    const byClock = Math.min((yield* Clock.currentTimeMillis) * PRODUCER_IDS_PER_MS, FIRST_PRODUCER_ID_MAX)
    state.apply({ _tag: "ReserveProducerIds", upTo: Math.floor(byClock) })
  }

  yield* Effect.addFinalizer(() => catchUp)
  yield* (yield* Supervision).supervise(
    "catalog notes",
    Effect.forever(Effect.all([hasNews.await, Effect.sleep(NOTES_DELAY_MS), hasNews.close, catchUp]))
  )

  const noteCleared = (topicId: string) => {
    if (!register.deleted.has(topicId)) return
    cleared.add(topicId)
    hasNews.openUnsafe()
  }
  return {
    catalog: catalogOf(clusterId, state, store),
    notes: { register, made: noteMade, cleared: noteCleared, flush }
  }
})
