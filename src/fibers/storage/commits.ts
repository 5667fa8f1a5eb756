/**
 * The two loops that make appends durable.
 *
 * The commit loop works in rounds: everything that was appended while one round synced shares the next. The checkpoint
 * loop follows at leisure, syncing the partitions' own files so that the journal can be reused and recovery is short.
 */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type { Mark } from "../../schema/storage/folderFormat.ts"
import type { JournalEntry } from "../../schema/storage/journalFrame.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import { Supervision } from "../../services/Supervision.ts"

/** Past this, writing the bytes a second time costs more than the sync that it saves. See docs/storage.md. */
const JOURNALED_BYTES_MAX = 128 * 1024
const CHECKPOINT_DELAY_MS = 2000
const RETRY_DELAY_MS = 1000
/** Node has four threads for files. Checkpoints leave half of them to commits. */
const CHECKPOINT_CONCURRENCY = 2
const SYNC_CONCURRENCY = 8

export interface Journal {
  readonly roomBytes: number
  readonly isHalfFull: boolean
  /** Writes the entries and syncs them. */
  readonly secure: (entries: ReadonlyArray<JournalEntry>) => Effect.Effect<void, StorageError>
  /** Writes down, unsynced, how far a partition's own file was synced: recovery cuts nothing before that. */
  readonly note: (entry: JournalEntry) => Effect.Effect<void>
  /** Goes over to the other file, which must have been dropped. */
  readonly turn: () => void
  readonly dropPrevious: Effect.Effect<void>
  readonly dropAll: Effect.Effect<void>
}

/** A partition, as these loops see it. */
export interface Syncable {
  /** What is not yet durable, if it is no more than `bytesMax` and the journal can stand in for it. */
  readonly pending: (bytesMax: number) => JournalEntry | undefined
  /** Syncs its own files, and yields a note of how far. */
  readonly sync: Effect.Effect<JournalEntry, StorageError>
  readonly onDurable: (mark: Mark) => void
  /** Syncs its own files and records that. It succeeds if the journal's copy is no longer needed. */
  readonly checkpoint: Effect.Effect<void, StorageError>
}

export interface Commits {
  /** Has `log` made durable in the next round. */
  readonly request: (log: Syncable) => void
  readonly requestAfter: (log: Syncable, delayMs: number) => void
  readonly requestCheckpoint: (log: Syncable) => void
  /** For the plain functions of the write path, which cannot run an Effect. */
  readonly logError: (message: string) => void
}

export const startCommits = Effect.fnUntraced(function*(
  journal: Journal
): Effect.fn.Return<Commits, never, Supervision | Scope.Scope> {
  const { supervise } = yield* Supervision
  const fork = yield* FiberSet.makeRuntime<never, void, never>()

  const waiting = new Set<Syncable>()
  const hasWaiting = Latch.makeUnsafe()
  const delayed = new Set<Syncable>()
  const changed = new Set<Syncable>()
  const hasChanged = Latch.makeUnsafe()
  const journalIsFilling = Latch.makeUnsafe()
  /** Who has bytes in the journal's current file, and who still needs its previous one. */
  let inCurrent = new Set<Syncable>()
  let inPrevious = new Set<Syncable>()

  const request = (log: Syncable) => {
    waiting.add(log)
    hasWaiting.openUnsafe()
  }

  const requestAfter = (log: Syncable, delayMs: number) => {
    if (delayed.has(log)) return
    delayed.add(log)
    fork(Effect.map(Effect.sleep(delayMs), () => {
      delayed.delete(log)
      request(log)
    }))
  }

  const requestCheckpoint = (log: Syncable) => {
    changed.add(log)
    hasChanged.openUnsafe()
  }

  const syncAlone = (log: Syncable) =>
    Effect.matchEffect(log.sync, {
      onSuccess: (note) => Effect.map(journal.note(note), () => log.onDurable(note.mark)),
      // "Failed" means that no sync was made, for want of a descriptor, say. One that was made is never repeated.
      onFailure: (error) => Effect.sync(() => error.reason === "Failed" && requestAfter(log, RETRY_DELAY_MS))
    })

  const syncEach = (logs: Iterable<Syncable>) =>
    Effect.forEach(logs, syncAlone, { concurrency: SYNC_CONCURRENCY, discard: true })

  const syncTogether = (entries: ReadonlyMap<Syncable, JournalEntry>) =>
    Effect.suspend(() => {
      for (const log of entries.keys()) inCurrent.add(log)
      return Effect.matchEffect(journal.secure([...entries.values()]), {
        onSuccess: () => Effect.sync(() => entries.forEach(({ mark }, log) => log.onDurable(mark))),
        onFailure: () => syncEach(entries.keys())
      })
    })

  const commit = (logs: ReadonlyArray<Syncable>) => {
    if (logs.length === 1) return syncAlone(logs[0])
    const entries = new Map<Syncable, JournalEntry>()
    let { roomBytes } = journal
    for (const log of logs) {
      const entry = log.pending(Math.min(roomBytes, JOURNALED_BYTES_MAX))
      if (entry !== undefined) entries.set(log, entry)
      roomBytes -= entry?.bytes.length ?? 0
    }
    if (entries.size === 0) return syncEach(logs)
    if (entries.size === logs.length) return syncTogether(entries)
    const others = logs.filter((log) => !entries.has(log))
    return Effect.all([syncTogether(entries), syncEach(others)], { concurrency: 2, discard: true })
  }

  const commitLoop = Effect.gen(function*() {
    while (true) {
      // The first append wakes this loop in its midst. The turn lets the rest of its request join the round.
      if (waiting.size === 0) yield* Effect.andThen(hasWaiting.await, Effect.yieldNow)
      hasWaiting.closeUnsafe()
      const logs = [...waiting]
      waiting.clear()
      yield* commit(logs)
      logs.forEach(requestCheckpoint)
      if (journal.isHalfFull && inPrevious.size === 0) journalIsFilling.openUnsafe()
    }
  })

  /** A partition that cannot be synced keeps its journal file from reuse, so that the next start can replay it. */
  const checkpoint = Effect.gen(function*() {
    if (inPrevious.size === 0) {
      journal.turn()
      inPrevious = inCurrent
      inCurrent = new Set()
    }
    const logs = new Set([...changed, ...inPrevious])
    changed.clear()
    yield* Effect.forEach(logs, (log) => Effect.ignore(Effect.map(log.checkpoint, () => inPrevious.delete(log))), {
      concurrency: CHECKPOINT_CONCURRENCY,
      discard: true
    })
    if (inPrevious.size === 0) yield* journal.dropPrevious
  })

  const checkpointLoop = Effect.gen(function*() {
    while (true) {
      yield* hasChanged.await
      yield* Effect.timeoutOption(journalIsFilling.await, CHECKPOINT_DELAY_MS)
      hasChanged.closeUnsafe()
      journalIsFilling.closeUnsafe()
      yield* checkpoint
    }
  })

  yield* supervise("storage commits", commitLoop)
  yield* supervise("storage checkpoints", checkpointLoop)
  return { request, requestAfter, requestCheckpoint, logError: (message) => void fork(Effect.logError(message)) }
})
