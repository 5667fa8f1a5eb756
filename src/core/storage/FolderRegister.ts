/**
 * What the catalog of a data folder knows of the partitions' folders. With it a folder that is missing is not taken for
 * an empty partition, and one that is there is removed only because its topic was deleted.
 */
import type { CatalogChange, Topic } from "../../schema/CatalogChange.ts"
import type { CatalogRecord } from "../../schema/storage/folderFormat.ts"

/** Of a topic that was deleted without ever having been put. */
export const NAME_UNKNOWN = ""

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
