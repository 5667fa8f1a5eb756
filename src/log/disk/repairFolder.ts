/**
 * An operator's word that the catalog, as far as it can be read, is the one to go on from. Every partition folder that
 * it does not account for, in place or set aside, is given a topic again. It removes no record.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { randomBytes } from "node:crypto"
import { join, resolve } from "node:path"
import type { Topic } from "../../schema/CatalogChange.ts"
import * as Format from "../../schema/storage/folderFormat.ts"
import { FileName, indexOfFolder, topicOfFolder } from "../../schema/storage/folderFormat.ts"
import { Disk } from "../../services/Disk.ts"
import { attempt, StorageError } from "../../services/StorageError.ts"
import { claimFolder, type FolderOwner, upgradeFolder } from "./claimFolder.ts"
import { rewritten } from "./diskCatalog.ts"
import { OpenFiles } from "./OpenFiles.ts"
import { readLabel } from "./PartitionFolder.ts"
import { readCatalog } from "./readCatalog.ts"
import { makeReserve, replace, strayPath } from "./smallFiles.ts"
import { surveyFolders } from "./surveyFolders.ts"

/** A topic's own settings were lost with its line, and the defaults might delete what it used to keep. */
const KEEP_EVERYTHING = { "cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1" }

/** A folder that no topic serves. */
interface Orphan {
  /** What it is called now. */
  readonly entry: string
  /** What its partition's folder is called. */
  readonly name: string
  readonly label: string | undefined
}

const newTopicId = (): string => randomBytes(16).toString("base64url").replace(/^-/, "A")

/** Yields a line for each thing that it did, or could not. `internal` is how the broker would create its own topics. */
export const repairFolder = Effect.fnUntraced(function*(
  given: FolderOwner,
  internal: ReadonlyArray<Omit<Topic, "id">>
): Effect.fn.Return<ReadonlyArray<string>, StorageError, Disk | Scope.Scope> {
  const disk = yield* Disk
  const directory = resolve(given.directory)
  const claim = { ...given, directory }
  const pathOf = (name: string) => join(directory, name)
  if ((yield* attempt(() => disk.status(pathOf(FileName.identity)))) === undefined) {
    const message = `${directory} has no ${FileName.identity}: name the broker's data folder, or restore that file`
    return yield* new StorageError({ reason: "Unusable", message })
  }
  const claimed = yield* claimFolder(claim, { mayLackCatalog: true })
  const data = { disk, directory, files: new OpenFiles(disk, 1), reserve: makeReserve(disk, pathOf(FileName.reserve)) }
  const stored = yield* attempt(() => readCatalog(disk, directory))
  const { register, state } = stored
  const found = yield* attempt(() => surveyFolders(data, stored))
  const report: Array<string> = []
  const left: Array<string> = []

  const served = found.filter(({ finding, topicId }) =>
    (finding === "Labelled" || finding === "Mislabelled") && state.topics.has(topicId)
  )
  const [servedNames, servedIds] = [new Set(served.map(({ name }) => name)), new Set(served.map((f) => f.topicId))]
  const inPlace = found.filter(({ finding }) => finding !== "Missing")
  const taken = new Set(inPlace.map(({ name }) => name))
  const orphansByTopic = new Map<string, Array<Orphan>>()
  const addOrphan = (entry: string, name: string) => {
    const topic = topicOfFolder(name)
    if (topic === undefined) return
    const orphans = orphansByTopic.get(topic) ?? []
    orphans.push({ entry, name, label: readLabel(disk, pathOf(entry)) })
    orphansByTopic.set(topic, orphans)
  }
  yield* attempt(() => {
    for (const { finding, name } of inPlace) if (finding !== "Deleted" && !servedNames.has(name)) addOrphan(name, name)
    for (const entry of disk.list(directory)) addOrphan(entry, Format.nameOfStray(entry) ?? "")
  })

  const byName = new Map(Array.from(state.topics.values(), (topic) => [topic.name, topic]))
  const moves: Array<Orphan & { readonly id: string }> = []
  for (const [name, orphans] of orphansByTopic) {
    const live = byName.get(name)
    // A topic that holds nothing gives way: it is an earlier one of that name, or a client has just made it anew.
    const isKept = live !== undefined && servedIds.has(live.id)
    const label = isKept ? live.id : orphans.find((orphan) => orphan.label !== undefined)?.label
    const isFree = label !== undefined && (label === live?.id || !state.topics.has(label))
    const id = isFree && !register.deleted.has(label) ? label : newTopicId()

    let [count, partitionCount] = [0, live?.partitionCount ?? 0]
    for (const orphan of orphans) {
      const isMember = orphan.label === label || orphan.label === undefined && !isKept
      if (!isMember || orphan.entry !== orphan.name && taken.has(orphan.name)) {
        left.push(`Left ${orphan.entry}, since another topic is called ${name}: give it another name, and repair again`)
        continue
      }
      taken.add(orphan.name)
      moves.push({ ...orphan, id })
      count++
      partitionCount = Math.max(partitionCount, indexOfFolder(orphan.name) + 1)
    }
    if (count === 0) continue

    const own = internal.find((topic) => topic.name === name)
    const known = live?.id === id ? live : own
    partitionCount = Math.max(partitionCount, known?.partitionCount ?? 0)
    const topic = { name, id, partitionCount, overrides: known?.overrides ?? KEEP_EVERYTHING }
    if (live !== undefined && live.id !== id) {
      register.applyChange({ _tag: "DeleteTopic", id: live.id })
      state.apply({ _tag: "DeleteTopic", id: live.id })
    }
    state.apply({ _tag: "PutTopic", topic })
    report.push(
      `Brought back ${count} of the ${partitionCount} partitions of ${name}`
        + (known === undefined ? ". It keeps its records for ever: give it its settings and its partitions again" : "")
    )
  }

  // Its folders may lie past the last partition that an older catalog knows.
  for (const { name, topicId } of served) {
    const topic = state.topics.get(topicId)!
    const partitionCount = indexOfFolder(name) + 1
    if (partitionCount <= topic.partitionCount) continue
    state.apply({ _tag: "PutTopic", topic: { ...topic, partitionCount } })
    report.push(`Gave ${topic.name} ${partitionCount} partitions, since ${name} is there`)
  }

  const isSound = stored.doubt === undefined && stored.end.sizeBytes === stored.bytes.length
  if (isSound && report.length === 0) return left

  // A crash before the catalog is written leaves folders that the next start sets aside again.
  yield* upgradeFolder(claim, claimed, data.reserve)
  // Only a broker that starts can delete anything, so a full disk must not stand in the way.
  const write = (path: string, bytes: Uint8Array) => replace(disk, path, bytes, data.reserve.withRoom)
  if (!isSound) {
    const keptPath = yield* strayPath(disk, pathOf(FileName.catalog))
    yield* write(keptPath, stored.bytes)
    report.push(
      `Accepted what can be read of ${FileName.catalog}, and kept it as ${keptPath}. `
        + "Check settings, users, ACLs and quotas: their latest changes may be lost"
    )
  }
  for (const { entry, id, label, name } of moves) {
    // A folder with no label goes to the topic of its name.
    if (label !== id) {
      yield* disk.remove(join(directory, entry, FileName.topicId))
      yield* disk.syncDirectory(pathOf(entry))
    }
    if (entry !== name) yield* attempt(() => disk.rename(pathOf(entry), pathOf(name)))
  }
  yield* disk.syncDirectory(directory)
  register.applyRecord({ cleared: register.superseded() })
  const { end, line } = rewritten(stored, Math.max(stored.end.generation, stored.mark?.generation ?? 0) + 1)
  yield* write(pathOf(FileName.catalog), line)
  yield* write(pathOf(FileName.catalogMark), Format.catalogMarkLine.encode(end))
  return [...report, ...left]
})
