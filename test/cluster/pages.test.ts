import { assert, it } from "@effect/vitest"
import { CatalogCopy, isRemoval, keyOf } from "../../src/cluster/state/CatalogCopy.ts"
import { NewsPages } from "../../src/cluster/state/CatalogCopy.ts"
import { Layout } from "../../src/cluster/state/Layout.ts"
import { groupSegments } from "../../src/log/state/upkeepPlans.ts"
import { range, seeded } from "../log/support.ts"

const [ROWS_PER_PAGE, VERSIONS_REMEMBERED] = [2, 4]

/** The tables `catalog` and `logs`, with one partition for each topic. */
class Tables {
  version = 0
  catalog = []
  placements = []

  get forgottenVersion() {
    return Math.max(0, this.version - VERSIONS_REMEMBERED)
  }

  commit(topicId, change) {
    const version = ++this.version
    const isKept = (row) =>
      keyOf(row.change) !== keyOf(change) && !(isRemoval(row.change) && row.version <= this.forgottenVersion)
    this.catalog = [...this.catalog.filter(isKept), { version, ordinal: 0, change }]
    this.placements = this.placements.filter((each) => each.topicId !== topicId)
    if (!isRemoval(change)) this.placements.push({ id: Number(topicId), topicId, index: 0, assignedIn: version })
  }

  pageAfter([catalogVersion, , layoutVersion]) {
    const catalog = this.catalog.filter(({ version }) => version > catalogVersion).slice(0, ROWS_PER_PAGE)
    const placements = this.placements.filter(({ assignedIn }) => assignedIn > layoutVersion).slice(0, ROWS_PER_PAGE)
    const hasMore = catalog.length === ROWS_PER_PAGE || placements.length === ROWS_PER_PAGE
    const { forgottenVersion, version } = this
    return { catalogVersion: version, layoutVersion: version, forgottenVersion, catalog, placements, hasMore }
  }
}

it("pages that are read while topics come, change and go add up to the tables as of the last", () => {
  const random = seeded(1)
  const below = (count) => Math.floor(random() * count)
  const [tables, copy, layout] = [new Tables(), new CatalogCopy(), new Layout()]
  const change = () => {
    const known = tables.placements[below(12)]?.topicId
    const id = known ?? String(tables.version)
    const topic = { id, name: id, partitionCount: 1, overrides: { version: String(tables.version) } }
    tables.commit(id, known !== undefined && below(2) ? { _tag: "DeleteTopic", id } : { _tag: "PutTopic", topic })
  }
  for (const _ of range(1000)) {
    range(below(8)).forEach(change)
    const pages = new NewsPages(copy.version, layout.version)
    let news
    while ((news = pages.add(tables.pageAfter(pages.place))) === undefined) {
      range(below(4) ? 0 : below(7)).forEach(change)
    }
    const changes = copy.advance(news)
    layout.apply(news, changes.flatMap((each) => each._tag === "DeleteTopic" ? each.id : []))
    for (const each of changes) copy.state.apply(each)
    assert.sameDeepMembers([...copy.state.topics.values()], tables.catalog.flatMap((row) => row.change.topic ?? []))
    assert.sameDeepMembers(layout.placements(), tables.placements)
  }
})

it("compaction replaces a page of segments at a time, however small they are", () => {
  const segments = range(2501).map((n) => ({ baseOffset: n, endOffset: n + 1, sizeBytes: 1 }))
  assert.deepEqual(groupSegments(segments, Infinity, 2 ** 30).map(({ upTo }) => upTo), [1000, 2000, 2500])
})
