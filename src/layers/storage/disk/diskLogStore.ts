/** The partitions of a data folder. Each is recovered when it is first opened, and all are synced when the Scope closes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import { startCommits } from "../../../fibers/storage/commits.ts"
import type { TopicSettings } from "../../../schema/settings/TopicSettings.ts"
import { partitionFolderName, Suffix, topicOfFolder } from "../../../schema/storage/folderFormat.ts"
import type { Catalog } from "../../../services/log/Catalog.ts"
import type { LogStore, PartitionKey } from "../../../services/log/LogStore.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import type { Supervision } from "../../../services/Supervision.ts"
import { attempt } from "../attempt.ts"
import { DiskLog } from "./DiskLog.ts"
import { openJournal } from "./Journal.ts"
import { type DataFolder, isPartitionFolder, PartitionFolder } from "./PartitionFolder.ts"
import { emptyPartition, recoverPartition } from "./recoverPartition.ts"

/** Coordinators keep their state here, and it is synced whatever the settings. */
const INTERNAL_TOPICS = new Set(["__consumer_offsets", "__transaction_state"])
const OPENS_MAX = 64
const CLOSE_CONCURRENCY = 16
const DELETED_FOLDER = new RegExp(`^[0-9a-f-]{36}${Suffix.deleted}$`)

export const diskLogStore = Effect.fnUntraced(function*(
  data: DataFolder,
  catalog: Catalog["Service"],
  sync: boolean
): Effect.fn.Return<LogStore["Service"], StorageError, Supervision | Scope.Scope> {
  const { directory, disk } = data
  const clock = yield* Clock.Clock
  const journal = yield* openJournal(data)
  /** By folder name. */
  const logs = new Map<string, DiskLog>()
  let isClosed = false

  /** Opens share it, and a prune takes all of it: a folder is never deleted while it is being recovered. */
  const access = Semaphore.makeUnsafe(OPENS_MAX)
  const alone = access.withPermits(OPENS_MAX)

  // Added before the loops start, so that it runs after they have stopped.
  yield* Effect.addFinalizer(() =>
    alone(Effect.gen(function*() {
      isClosed = true
      const areSafe = yield* Effect.forEach(logs.values(), (log) => log.close, { concurrency: CLOSE_CONCURRENCY })
      if (areSafe.every(Boolean)) yield* journal.dropAll
    }))
  )
  const commits = yield* startCommits(journal)

  /** The topic id of every partition folder, by its name. One that lost its label goes to the topic of that name. */
  const owners = yield* attempt(() => {
    const idOf = new Map(Array.from(catalog.topics.values(), ({ id, name }) => [name, id]))
    const ownerOf = (name: string) => {
      const topic = topicOfFolder(name)
      if (topic === undefined) return undefined
      if (idOf.has(topic)) return new PartitionFolder(data, name).readTopicId() ?? idOf.get(topic)
      return isPartitionFolder(disk, directory, name) ? new PartitionFolder(data, name).readTopicId() ?? "" : undefined
    }
    return new Map(
      disk.list(directory).flatMap((name) => {
        const owner = ownerOf(name)
        return owner === undefined ? [] : [[name, owner] as const]
      })
    )
  })

  /** Frees the name at once. The files go with `removeDeleted`, now or after a crash. */
  const setAside = Effect.fnUntraced(function*(name: string) {
    yield* logs.get(name)?.abandon ?? Effect.void
    logs.delete(name)
    if (!owners.has(name)) return
    yield* attempt(() => disk.rename(join(directory, name), join(directory, randomUUID() + Suffix.deleted)))
    owners.delete(name)
  }, Effect.uninterruptible)

  const removeDeleted = Effect.gen(function*() {
    const names = (yield* attempt(() => disk.list(directory))).filter((name) => DELETED_FOLDER.test(name))
    if (names.length === 0) return
    // Otherwise a power cut could bring a folder back under its old name, with some of its files gone.
    yield* disk.syncDirectory(directory)
    yield* Effect.forEach(names, (name) => disk.remove(join(directory, name)), { concurrency: 2, discard: true })
    yield* data.reserve.refill
  })

  const createFolder = (folder: PartitionFolder, topicId: string) => {
    // Where names ignore case, this may be the folder of a topic whose name differs only in that.
    const other = owners.has(folder.name) ? undefined : folder.readTopicId()
    if (other !== undefined && other !== topicId) {
      throw new StorageError({
        reason: "Failed",
        message: `${folder.path} belongs to another topic: choose another name`
      })
    }
    folder.create(topicId)
    owners.set(folder.name, topicId)
  }

  const open = Effect.fnUntraced(function*(key: PartitionKey, settings: () => TopicSettings) {
    if (isClosed) return yield* new StorageError({ reason: "Closed", message: "Storage is closed" })
    const folder = new PartitionFolder(data, partitionFolderName(key.topic, key.index))
    const owner = logs.get(folder.name)?.key.topicId ?? owners.get(folder.name)
    if (owner !== undefined && owner !== key.topicId) {
      if (catalog.topics.has(owner)) {
        return yield* new StorageError({ reason: "Closed", message: `Partition ${folder.name} was deleted` })
      }
      yield* setAside(folder.name)
    }

    const alwaysSyncs = sync || INTERNAL_TOPICS.has(key.topic)
    const { "flush.messages": flushMessages, "flush.ms": flushMs, "index.interval.bytes": indexIntervalBytes } =
      settings()
    const wasSyncing = alwaysSyncs || flushMessages === 1 || flushMs === 0
    const options = { key, settings, clock, folder, commits, alwaysSyncs }
    if (!owners.has(folder.name)) {
      const log = new DiskLog(
        { ...options, createFolder: () => createFolder(folder, key.topicId) },
        emptyPartition(folder)
      )
      logs.set(folder.name, log)
      return log
    }

    yield* attempt(() => folder.readTopicId() ?? folder.create(key.topicId))
    const recovered = yield* recoverPartition(folder, { indexIntervalBytes, wasSyncing })
    const log = new DiskLog({ ...options, createFolder: undefined }, recovered)
    logs.set(folder.name, log)
    // What a killed process left may be only in the page cache, and no consumer may see it before it is safe.
    if (wasSyncing) log.onDurable((yield* Effect.onError(log.sync, () => log.abandon)).mark)
    if (wasSyncing || recovered.segments.length > 1) commits.requestCheckpoint(log)
    return log
  }, (effect) => access.withPermit(effect))

  const prune = (keep: (topicId: string) => boolean) =>
    Effect.andThen(
      alone(Effect.suspend(() => {
        const all = new Map([...owners, ...Array.from(logs, ([name, log]) => [name, log.key.topicId] as const)])
        const unwanted = isClosed ? [] : [...all].filter(([, topicId]) => !keep(topicId))
        return Effect.forEach(unwanted, ([name]) => setAside(name), { discard: true })
      })),
      removeDeleted
    )

  const holds = ({ index, topic, topicId }: PartitionKey) => owners.get(partitionFolderName(topic, index)) === topicId

  return { open, holds, prune }
})
