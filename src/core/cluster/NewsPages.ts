/**
 * Puts News together from pages that were read at different moments. A row that changes moves to the end of the order in
 * which they are read, so the latest of each is as of the last page.
 */
import type { CatalogRow, News, NewsPage, Placement } from "../../schema/cluster/rows.ts"
import { keyOf } from "./CatalogCopy.ts"

const LAST = Number.MAX_SAFE_INTEGER

export class NewsPages {
  #catalogPlace: readonly [version: number, ordinal: number]
  #layoutPlace: readonly [version: number, logId: number]
  /** Removals after this version must be heard of. There is none until the first page of a whole Catalog. */
  #knownAsOf: number | undefined
  readonly #layoutVersion: number
  readonly #catalog = new Map<string, CatalogRow>()
  readonly #placements = new Map<number, Placement>()

  constructor(catalogVersion: number, layoutVersion: number) {
    this.#catalogPlace = [catalogVersion, LAST]
    this.#layoutPlace = [layoutVersion, LAST]
    this.#layoutVersion = layoutVersion
    this.#knownAsOf = catalogVersion === 0 ? undefined : catalogVersion
  }

  /** The next page starts after it. */
  get place(): readonly [number, number, number, number] {
    return [...this.#catalogPlace, ...this.#layoutPlace]
  }

  /** Yields the News once it is whole. */
  add(page: NewsPage): News | undefined {
    this.#knownAsOf ??= page.catalogVersion
    if (page.forgottenVersion > this.#knownAsOf) {
      this.#catalog.clear()
      this.#catalogPlace = [0, LAST]
      this.#placements.clear()
      this.#layoutPlace = [this.#layoutVersion, LAST]
      this.#knownAsOf = undefined
      return undefined
    }
    for (const row of page.catalog) {
      this.#catalog.delete(keyOf(row.change))
      this.#catalog.set(keyOf(row.change), row)
      this.#catalogPlace = [row.version, row.ordinal]
    }
    for (const placement of page.placements) {
      this.#placements.set(placement.id, placement)
      this.#layoutPlace = [placement.assignedIn, placement.id]
    }
    if (page.hasMore) return undefined
    const catalog = [...this.#catalog.values()]
    const deleted = new Set(catalog.flatMap(({ change }) => change._tag === "DeleteTopic" ? change.id : []))
    const placements = [...this.#placements.values()].filter(({ topicId }) => !deleted.has(topicId))
    return { ...page, catalog, placements: placements.sort((a, b) => a.id - b.id) }
  }
}
