/** Reads the catalog's file, and holds it against the mark of how far it was synced. It changes nothing. */
import { crc32c } from "@node-rs/crc32"
import { join } from "node:path"
import type { CatalogChange, Topic } from "../../schema/CatalogChange.ts"
import {
  catalogLine,
  type CatalogMark,
  catalogMarkLine,
  type CatalogRecord,
  FileName,
  NEWLINE
} from "../../schema/storage/folderFormat.ts"
import type { Disk } from "../../services/Disk.ts"
import { CatalogState } from "../state/CatalogState.ts"
import { readWhole } from "./smallFiles.ts"

/** Of a topic that was deleted without ever having been put. */
export const NAME_UNKNOWN = ""

/**
 * What the catalog of a data folder knows of the partitions' folders. With it a folder that is missing is not taken for
 * an empty partition, and one that is there is removed only because its topic was deleted.
 */
export class FolderRegister {
  /** By topic id, the partitions that have been given a folder. */
  readonly made: Map<string, Set<number>> = new Map()
  /** By id, the names of deleted topics that may still have folders. No later topic of that name has any. */
  readonly deleted: Map<string, string> = new Map()
  private readonly deletedByName = new Map<string, Set<string>>()
  private readonly topics: ReadonlyMap<string, Topic>

  constructor(topics: ReadonlyMap<string, Topic>) {
    this.topics = topics
  }

  /** Call it before `change` is applied to the topics. */
  applyChange(change: CatalogChange): void {
    // A seeded Random may repeat an id after a restart.
    if (change._tag === "PutTopic") this.clear(change.topic.id)
    if (change._tag !== "DeleteTopic") return
    this.made.delete(change.id)
    this.markDeleted(change.id, this.topics.get(change.id)?.name ?? this.deleted.get(change.id) ?? NAME_UNKNOWN)
  }

  applyRecord({ cleared = [], deleted = [], made = [] }: CatalogRecord): void {
    for (const [id, indexes] of made) {
      if (!this.topics.has(id)) continue
      const known = this.made.get(id) ?? new Set()
      for (const index of indexes) known.add(index)
      this.made.set(id, known)
    }
    for (const [id, name] of deleted) this.markDeleted(id, name)
    for (const id of cleared) this.clear(id)
  }

  /** The ids in `deleted` that had this name. */
  deletedAs(name: string): ReadonlyArray<string> {
    return [...this.deletedByName.get(name) ?? []]
  }

  /** The ids in `deleted` whose name is taken again. Format 1 did not note when a deletion was over, and these were. */
  superseded(): ReadonlyArray<string> {
    return [...this.topics.values()].flatMap(({ name }) => this.deletedAs(name))
  }

  toRecord(): CatalogRecord {
    return { made: Array.from(this.made, ([id, indexes]) => [id, [...indexes]]), deleted: [...this.deleted] }
  }

  private markDeleted(id: string, name: string): void {
    this.clear(id)
    this.deleted.set(id, name)
    this.deletedByName.set(name, (this.deletedByName.get(name) ?? new Set<string>()).add(id))
  }

  private clear(id: string): void {
    const name = this.deleted.get(id)
    if (name === undefined) return
    this.deleted.delete(id)
    const namesakes = this.deletedByName.get(name)!
    namesakes.delete(id)
    if (namesakes.size === 0) this.deletedByName.delete(name)
  }
}

export interface StoredCatalog {
  readonly bytes: Uint8Array
  /** From every line that is intact. */
  readonly state: CatalogState
  readonly register: FolderRegister
  /** By id, the name of every topic whose deletion the file still records, finished or not. */
  readonly everDeleted: ReadonlyMap<string, string>
  /** Where the intact lines end. Unless there is a doubt, what follows is a torn write. */
  readonly end: CatalogMark
  /** Format 1 has none. */
  readonly mark: CatalogMark | undefined
  /** Why the file may lack something that was committed. It completes a sentence about the file. */
  readonly doubt: string | undefined
}

const doubtFrom = (mark: CatalogMark | undefined, end: CatalogMark, bytes: Uint8Array): string | undefined => {
  // A crash can come between rewriting the file and marking that.
  if (mark === undefined || mark.generation < end.generation) return undefined
  if (mark.generation > end.generation || mark.sizeBytes > end.sizeBytes) {
    return "is older or shorter than the broker left it"
  }
  return crc32c(bytes.subarray(0, mark.sizeBytes)) === mark.checksum ? undefined : "is not the one that the broker left"
}

export const readCatalog = (disk: Disk["Service"], directory: string): StoredCatalog => {
  const bytes = readWhole(disk, join(directory, FileName.catalog)) ?? new Uint8Array()
  const markBytes = readWhole(disk, join(directory, FileName.catalogMark))
  const mark = markBytes && catalogMarkLine.decode(markBytes)
  const state = new CatalogState()
  const register = new FolderRegister(state.topics)
  const everDeleted = new Map<string, string>()
  let generation = 0
  let doubt: string | undefined

  const apply = (record: CatalogRecord) => {
    generation = record.generation ?? generation
    for (const change of record.changes ?? []) {
      register.applyChange(change)
      state.apply(change)
      if (change._tag === "DeleteTopic") everDeleted.set(change.id, register.deleted.get(change.id)!)
      if (change._tag === "PutTopic") everDeleted.delete(change.topic.id)
    }
    register.applyRecord(record)
    for (const [id, name] of record.deleted ?? []) everDeleted.set(id, name)
  }

  let at = 0
  for (let line = 1; at < bytes.length || line === 1; line++) {
    const end = bytes.indexOf(NEWLINE, at) + 1 || bytes.length
    const text = bytes.subarray(at, end)
    let decoded = catalogLine.decode(text)
    if (decoded === undefined) {
      // Each line was synced before the next was begun. So only the last can be torn, and it lacks its end or has holes.
      const looksTorn = line > 1 && end === bytes.length && (text.at(-1) !== NEWLINE || text.includes(0))
      if (looksTorn && !(mark?.generation === generation && at < mark.sizeBytes)) break
      doubt ??= `is damaged at line ${line}`
      // Zeros may have taken the end of the line before.
      decoded = catalogLine.decode(text.subarray(text.lastIndexOf(0) + 1)) ?? []
    }
    apply("length" in decoded ? { changes: decoded } : decoded)
    at = end
  }

  const producerIdsReserved = Math.max(state.producerIdsReserved, mark?.producerIdsReserved ?? 0)
  state.producerIdsReserved = producerIdsReserved
  const end = { generation, sizeBytes: at, checksum: crc32c(bytes.subarray(0, at)), producerIdsReserved }
  return { bytes, state, register, everDeleted, end, mark, doubt: doubt ?? doubtFrom(mark, end, bytes) }
}
