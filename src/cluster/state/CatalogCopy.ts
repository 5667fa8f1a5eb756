/** One broker's copy of the shared Catalog, and the News from the database that brings it up to date. */
import { CatalogState } from "../../log/state/CatalogState.ts"
import type { CatalogChange } from "../../schema/CatalogChange.ts"
import type { CatalogRow, News, NewsPage, Placement } from "../../schema/clusterRows.ts"
import { collisionKey } from "../../schema/topicNames.ts"

/** Changes with one key replace each other. */
export const keyOf = (change: CatalogChange): string => {
  switch (change._tag) {
    case "PutTopic":
      return `topic ${change.topic.id}`
    case "DeleteTopic":
      return `topic ${change.id}`
    case "PutOverrides":
      return `resource ${change.resource}`
    case "ReserveProducerIds":
      return "producer ids"
  }
}

export const isRemoval = (change: CatalogChange): boolean =>
  change._tag === "DeleteTopic" || (change._tag === "PutOverrides" && Object.keys(change.overrides).length === 0)

const removalOf = (change: CatalogChange): Array<CatalogChange> =>
  change._tag === "PutTopic"
    ? [{ _tag: "DeleteTopic", id: change.topic.id }]
    : change._tag === "PutOverrides"
    ? [{ ...change, overrides: {} }]
    : []

/** It knows the version in which each entry last changed. */
export class CatalogCopy {
  readonly state: CatalogState = new CatalogState()
  version = 0
  #forgottenVersion = 0
  readonly #changedIn = new Map<string, number>()
  /** Oldest first. */
  readonly #removedIn = new Map<string, number>()

  /** Yields the changes that bring `state` up to date, for the caller to apply at once. */
  advance(news: Pick<News, "catalog" | "catalogVersion" | "forgottenVersion">): Array<CatalogChange> {
    const missed = this.version < news.forgottenVersion ? this.#absentFrom(news.catalog) : []
    const rows = [
      ...missed.map((change) => ({ change, version: news.forgottenVersion })),
      ...news.catalog.filter(({ version }) => version > this.version)
    ]
    const changes = rows.map(({ change }) => change).filter((change) =>
      !isRemoval(change) || this.#changedIn.has(keyOf(change))
    )
    for (const { change, version } of rows) {
      const key = keyOf(change)
      this.#changedIn.delete(key)
      this.#removedIn.delete(key)
      const versions = isRemoval(change) ? this.#removedIn : this.#changedIn
      versions.set(key, version)
    }
    this.version = news.catalogVersion
    this.#forgottenVersion = news.forgottenVersion
    for (const [key, version] of this.#removedIn) {
      if (version > news.forgottenVersion) break
      this.#removedIn.delete(key)
    }
    return changes
  }

  /** Why changes that were decided on an earlier version cannot follow this one, if they cannot. */
  conflictOf(changes: ReadonlyArray<CatalogChange>, decidedOn: number): string | undefined {
    if (decidedOn < this.#forgottenVersion) return "The catalog has changed"
    for (const change of changes) {
      const key = keyOf(change)
      if ((this.#changedIn.get(key) ?? this.#removedIn.get(key) ?? 0) > decidedOn) return "It was changed meanwhile"
      if (change._tag === "ReserveProducerIds" && change.upTo <= this.state.producerIdsReserved) {
        return "Those producer ids are taken"
      }
    }
    return this.#topicConflictOf(changes)
  }

  /** These hold whatever version the caller saw. */
  #topicConflictOf(changes: ReadonlyArray<CatalogChange>): string | undefined {
    if (!changes.some(({ _tag }) => _tag === "PutTopic")) return undefined
    const topics = new Map(this.state.topics)
    const names = new Set(Array.from(topics.values(), ({ name }) => collisionKey(name)))
    for (const change of changes) {
      if (change._tag === "DeleteTopic") names.delete(collisionKey(topics.get(change.id)?.name ?? ""))
      if (change._tag !== "PutTopic") continue
      const { id, name, partitionCount } = change.topic
      const former = topics.get(id)
      if (this.#removedIn.has(keyOf(change))) return `Topic '${name}' has been deleted`
      if (former === undefined && names.has(collisionKey(name))) return `Topic '${name}' already exists`
      if (partitionCount < (former?.partitionCount ?? 0)) return `Topic '${name}' has gained partitions`
      topics.set(id, change.topic)
      names.add(collisionKey(name))
    }
    return undefined
  }

  #absentFrom(whole: News["catalog"]): Array<CatalogChange> {
    const keys = new Set(whole.map(({ change }) => keyOf(change)))
    return this.state.toChanges().filter((change) => !keys.has(keyOf(change))).flatMap(removalOf)
  }
}

const LAST = Number.MAX_SAFE_INTEGER

/**
 * Puts News together from pages that were read at different moments. A row that changes moves to the end of the order in
 * which they are read, so the latest of each is as of the last page.
 */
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
