/** The Catalog's contents. One function applies a change, both live and when the stored changes are replayed. */
import { Changes } from "../../runtime/changes.ts"
import type { CatalogChange, Overrides, Topic } from "../../schema/CatalogChange.ts"

export class CatalogState {
  readonly topics = new Map<string, Topic>()
  readonly overrides = new Map<string, Overrides>()
  readonly changes: Changes<CatalogChange> = new Changes()
  producerIdsReserved = 0

  apply(change: CatalogChange): void {
    switch (change._tag) {
      case "PutTopic":
        this.topics.set(change.topic.id, change.topic)
        break
      case "DeleteTopic":
        this.topics.delete(change.id)
        break
      case "PutOverrides":
        if (Object.keys(change.overrides).length === 0) this.overrides.delete(change.resource)
        else this.overrides.set(change.resource, change.overrides)
        break
      case "ReserveProducerIds":
        this.producerIdsReserved = Math.max(this.producerIdsReserved, change.upTo)
        break
      default:
        change satisfies never
    }
    this.changes.publish(change)
  }

  /** The fewest changes that lead from nothing to this state. */
  toChanges(): Array<CatalogChange> {
    return [
      { _tag: "ReserveProducerIds", upTo: this.producerIdsReserved },
      ...Array.from(this.topics.values(), (topic) => ({ _tag: "PutTopic", topic } as const)),
      ...Array.from(this.overrides, ([resource, overrides]) => ({ _tag: "PutOverrides", resource, overrides } as const))
    ]
  }
}
