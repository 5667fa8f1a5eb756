/**
 * The write-ahead journal that all partitions share. A sync costs by the file, so when several partitions wait, their
 * new bytes are copied here and one sync secures them all. Their own files are synced later, by a checkpoint.
 *
 * Two files take turns: one fills while the other's partitions are checkpointed. They are overwritten in place, which
 * syncs faster than a file that grows.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { join } from "node:path"
import type { Journal } from "../../../fibers/storage/commits.ts"
import { FileName, isBefore, type Mark, segmentFileName, Suffix } from "../../../schema/storage/folderFormat.ts"
import {
  decodeJournal,
  encodeFrame,
  FRAME_HEADER_BYTES,
  type JournalEntry
} from "../../../schema/storage/journalFrame.ts"
import type { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { type DataFolder, PartitionFolder } from "./PartitionFolder.ts"
import { readWhole, syncFile, withFile } from "./smallFiles.ts"

/** Of each file. It bounds the work of a start after a crash. */
const JOURNAL_BYTES_MAX = 32 * 2 ** 20
const REPLAY_CONCURRENCY = 16

/** Writes one partition's entries into its segments again. That changes nothing where the bytes had survived. */
const replayPartition = Effect.fnUntraced(function*(folder: PartitionFolder, all: ReadonlyArray<JournalEntry>) {
  const { disk } = folder.data
  const topicId = yield* attempt(() => folder.readTopicId())
  const entries = all.filter((entry) => entry.topicId === topicId)
  if (entries.length === 0) return
  const { rewrittenUpTo } = yield* attempt(() => folder.readBounds())

  for (const baseOffset of new Set(entries.map(({ mark }) => mark.baseOffset))) {
    const path = folder.pathOf(segmentFileName(baseOffset, Suffix.log))
    const writes = entries.filter(({ bytes, mark }) => mark.baseOffset === baseOffset && bytes.length > 0)
    // A segment is journaled only once its name is synced, so a missing one was deleted.
    if (writes.length === 0 || baseOffset < rewrittenUpTo || !(yield* attempt(() => disk.status(path)))) continue
    yield* attempt(() =>
      withFile(disk, path, false, (file) => {
        for (const { bytes, mark } of writes) file.write(mark.sizeBytes - bytes.length, bytes)
      })
    )
    yield* syncFile(disk, path)
  }

  const point = yield* attempt(() => folder.readRecoveryPoint())
  const synced = entries.reduce<Mark>((latest, { mark }) => isBefore(latest, mark) ? mark : latest, point.synced)
  if (synced !== point.synced) yield* Effect.ignore(attempt(() => folder.writeRecoveryPoint({ ...point, synced })))
})

const replay = Effect.fnUntraced(function*(data: DataFolder, path: string) {
  const byFolder = new Map<string, Array<JournalEntry>>()
  for (const entry of decodeJournal((yield* attempt(() => readWhole(data.disk, path))) ?? new Uint8Array())) {
    const entries = byFolder.get(entry.folder) ?? []
    entries.push(entry)
    byFolder.set(entry.folder, entries)
  }
  yield* Effect.forEach(byFolder, ([name, entries]) => replayPartition(new PartitionFolder(data, name), entries), {
    concurrency: REPLAY_CONCURRENCY,
    discard: true
  })
})

/** Replays what the last run left, and starts with both files empty. */
export const openJournal = Effect.fnUntraced(function*(
  data: DataFolder
): Effect.fn.Return<Journal, StorageError, Scope.Scope> {
  const paths = FileName.journals.map((name) => join(data.directory, name))
  for (const path of paths) yield* replay(data, path)
  const files = yield* Effect.forEach(
    paths,
    (path) =>
      Effect.acquireRelease(attempt(() => data.disk.open(path, { create: true })), (file) => Effect.sync(file.close))
  )
  const empty = attempt(() => files.forEach((file) => file.truncate(0)))
  yield* empty
  yield* Effect.all([...files.map((file) => file.sync), data.disk.syncDirectory(data.directory)], {
    concurrency: "unbounded"
  })

  let generation = 1
  let position = 0
  let hasFailed = false
  const fileOf = (generation: number) => files[generation % 2]

  /** After a failed write the position stands, and the next frame covers what it left. */
  const write = (entries: ReadonlyArray<JournalEntry>) => {
    const frame = encodeFrame(generation, entries)
    fileOf(generation).write(position, frame)
    position += frame.length
  }

  return {
    get roomBytes() {
      return hasFailed ? 0 : Math.max(0, JOURNAL_BYTES_MAX - position)
    },
    get isHalfFull() {
      return position >= JOURNAL_BYTES_MAX / 2
    },
    note: (entry) => Effect.ignore(attempt(() => position < JOURNAL_BYTES_MAX && write([entry]))),
    secure: (entries) =>
      attempt(() => (write(entries), fileOf(generation))).pipe(
        Effect.flatMap((file) =>
          Effect.tapError(file.sync, (error) => {
            hasFailed = true
            return Effect.logError(`${error.message}. Each partition is synced by itself until the broker restarts`)
          })
        )
      ),
    turn: () => {
      generation++
      position = 0
    },
    // Replaying it would do no harm, so this needs no sync.
    dropPrevious: Effect.ignore(attempt(() => fileOf(generation - 1).write(0, new Uint8Array(FRAME_HEADER_BYTES)))),
    dropAll: Effect.ignore(empty)
  }
})
