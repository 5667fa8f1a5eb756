/**
 * Decides at a start whose each partition folder is, from the catalog, the folder's label and its recovery point. No
 * one of them is believed against the other two. It changes nothing on the disk, and throws a StorageError.
 */
import { join } from "node:path"
import type { Topic } from "../../schema/CatalogChange.ts"
import { FileName, indexOfFolder, partitionFolderName, topicOfFolder } from "../../schema/storage/folderFormat.ts"
import type { JournalEntry } from "../../schema/storage/journalFrame.ts"
import { isInternalTopic } from "../../schema/topicNames.ts"
import { StorageError } from "../../services/StorageError.ts"
import type { Disposal } from "./Journal.ts"
import { type DataFolder, isPartitionFolder, PartitionFolder, readLabel } from "./PartitionFolder.ts"
import { NAME_UNKNOWN, type StoredCatalog } from "./readCatalog.ts"

/** The topic id of a folder that is no topic's. */
const NOBODY = ""
/** Ids are random, so two that differ in no more characters than this are one id, damaged. */
const MISSPELT_MAX = 2
const TOPIC_ID_LENGTH = 22

export type Finding =
  /** Its label names `topicId`, which the catalog may or may not know. */
  | "Labelled"
  /** It is the topic's, though its label is lost or wrong. */
  | "Mislabelled"
  /** Its label names a topic that the catalog says was deleted. */
  | "Deleted"
  /** It is not the topic's of its name, and nothing says that it was deleted. */
  | "Stray"
  /** It may be the topic's or another's, so it is neither served nor moved. */
  | "Disputed"
  /** The catalog says that the partition had a folder. */
  | "Missing"

export interface FoundFolder {
  readonly name: string
  readonly topicId: string
  readonly finding: Finding
}

const isMisspelt = (label: string, id: string): boolean =>
  id.length === TOPIC_ID_LENGTH && label.length === id.length
  && id.split("").filter((character, at) => character !== label[at]).length <= MISSPELT_MAX

export const surveyFolders = (data: DataFolder, stored: StoredCatalog): ReadonlyArray<FoundFolder> => {
  const { directory, disk } = data
  const { everDeleted, mark, register, state: { topics } } = stored
  const byName = new Map(Array.from(topics.values(), (topic) => [topic.name, topic]))

  const judge = (name: string, topicName: string, live: Topic | undefined): [Finding, string] => {
    const label = readLabel(disk, join(directory, name))
    if (live !== undefined && label === live.id) return ["Labelled", label]
    const isDeleted = label !== undefined && [topicName, NAME_UNKNOWN].some((each) => everDeleted.get(label) === each)
    if (live === undefined && isDeleted) return ["Deleted", label]

    // Format 1 did not note when a deletion was finished, so only with a mark does an unfinished one mean anything.
    const [predecessor] = mark === undefined ? [] : register.deletedAs(topicName)
    if (predecessor !== undefined) {
      return isDeleted && register.deleted.has(label) ? ["Deleted", label] : ["Stray", predecessor]
    }
    // An id that the catalog knows under another name is a copy that someone made.
    const isKnown = label !== undefined && (topics.has(label) || everDeleted.has(label))
    if (live === undefined) return label === undefined || isKnown ? ["Stray", NOBODY] : ["Labelled", label]

    if (label === undefined || !isKnown && isMisspelt(label, live.id)) return ["Mislabelled", live.id]
    const secondLabel = new PartitionFolder(data, name, live.id).readSecondLabel()
    if (secondLabel === live.id) return ["Mislabelled", live.id]
    const hadFolder = register.made.get(live.id)?.has(indexOfFolder(name)) === true
    const isAnothers = secondLabel === label || isDeleted && mark === undefined
    return isAnothers && !hadFolder ? ["Stray", NOBODY] : ["Disputed", live.id]
  }

  const found = new Map<string, FoundFolder>()
  for (const name of disk.list(directory)) {
    const topicName = topicOfFolder(name)
    if (topicName === undefined) continue
    const live = byName.get(topicName)
    if (live === undefined && !isPartitionFolder(disk, directory, name)) continue
    const [finding, topicId] = judge(name, topicName, live)
    found.set(name, { name, topicId, finding })
  }
  for (const [topicId, indexes] of register.made) {
    for (const index of indexes) {
      const name = partitionFolderName(topics.get(topicId)!.name, index)
      if (!found.has(name)) found.set(name, { name, topicId, finding: "Missing" })
    }
  }
  return [...found.values()]
}

/**
 * Whether a partition whose folder is missing is served all the same. Clients never see an internal topic's offsets, and
 * removing the folder is how an operator gets past damage in it.
 */
export const beginsAfresh = (name: string): boolean => isInternalTopic(topicOfFolder(name)!)

/** What becomes of each entry that the last run left in the journal. */
export const disposalAmong = (found: ReadonlyArray<FoundFolder>): (entry: JournalEntry) => Disposal => {
  const byName = new Map(found.map((each) => [each.name, each]))
  return ({ folder, topicId }) => {
    const place = byName.get(folder)
    if (place?.topicId !== topicId) return "Drop"
    if (place.finding === "Labelled" || place.finding === "Mislabelled") return "Replay"
    return place.finding === "Disputed" || place.finding === "Missing" && !beginsAfresh(folder) ? "Hold" : "Drop"
  }
}

/** To go on from a catalog that lacks a commit would lose topics, users or ACLs without a word. */
export const requireBeyondDoubt = (
  { directory, disk }: DataFolder,
  { bytes, doubt, end, mark, state }: StoredCatalog,
  found: ReadonlyArray<FoundFolder>
): void => {
  // With no mark to ask: a clean stop tears nothing, and a topic gets no folder until its line is whole.
  const isUnexplained = () =>
    FileName.journals.every((name) => disk.status(join(directory, name))?.sizeBytes === 0)
    || found.some(({ finding, topicId }) =>
      finding === "Disputed" || finding === "Labelled" && !state.topics.has(topicId)
    )
  const isEndDamaged = mark === undefined && end.sizeBytes < bytes.length && isUnexplained()
  if (doubt === undefined && !isEndDamaged) return
  throw new StorageError({
    reason: "Unusable",
    message:
      `${join(directory, FileName.catalog)} ${doubt ?? "is damaged at its end"}: restore the latest copy, or run `
      + `"effect-broker repair" with this broker's options to go on from what is left`
  })
}
