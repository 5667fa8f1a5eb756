/** The LogStore of a cluster: it fences and loads the partitions that this broker leads, and closes those that it loses. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import { closed, notLeader } from "../log/SegmentedLog.ts"
import { NEW_BOUNDS } from "../log/state/LogState.ts"
import { subscribe } from "../runtime/changes.ts"
import { Head, type Placement, SegmentRow } from "../schema/clusterRows.ts"
import { Database, failed, type ObjectStore, STATEMENT_TIMEOUT_MS, within } from "../services/clusterStorage.ts"
import { LogStore, type PartitionKey } from "../services/LogStore.ts"
import type { StorageError } from "../services/StorageError.ts"
import { makeExtentReader } from "./extentReader.ts"
import * as Sql from "./postgres/statements.ts"
import { type Commits, type Fenced, type LogHost, type Opened, SharedLog } from "./SharedLog.ts"
import { emptySegment, type SharedSegment } from "./state/pack.ts"
import { TailBudget } from "./state/Tail.ts"
import type { View } from "./View.ts"

const OPENED_AT_ONCE_MAX = 2000
/** A snapshot up to this size comes with its log. */
const SMALL_SNAPSHOT_BYTES = 4096
/** The logs that are fenced together share this. One that has more than its share reads its own. */
const SEGMENTS_AT_ONCE_MAX = 20_000
const SEGMENTS_PER_PAGE_MAX = 2000
/** It leaves connections for consumers. Logs take turns page by page, so a long one holds up no other. */
const PAGES_AT_ONCE_MAX = 2
const PAGE_TIMEOUT_MS = 30_000
const BEFORE_ALL_IDS = "00000000-0000-0000-0000-000000000000"

const decodeHead = Schema.decodeUnknownResult(Head)
const decodeSegments = Schema.decodeUnknownResult(Schema.Array(SegmentRow))

/** The first offset at which the segments leave a gap, or overlap. */
const firstFault = (segments: ReadonlyArray<SharedSegment>, startOffset: number, endOffset: number) => {
  let offset = Math.min(startOffset, segments.at(0)?.baseOffset ?? Infinity)
  for (const segment of segments) {
    if (segment.baseOffset !== offset) return offset
    offset = segment.endOffset
  }
  return offset === endOffset ? undefined : offset
}

/**
 * Reads the rest of a log that has been fenced, and checks that its rows account for every offset. One whose rows do not
 * stays closed, since retention or compaction would make the loss final.
 */
const makeLoadLog = (
  database: Database["Service"],
  view: View
): (key: PartitionKey, fenced: Fenced) => Effect.Effect<Opened, StorageError> => {
  const turns = Semaphore.makeUnsafe(PAGES_AT_ONCE_MAX)

  const readPage = Effect.fnUntraced(
    function*(key: PartitionKey, { id, opening, placement }: Fenced, afterId: string) {
      if (!view.leads(placement)) return yield* notLeader(key)
      const rows = yield* database.run(Sql.readSegments, [opening, id, afterId, SEGMENTS_PER_PAGE_MAX])
      return rows.length === 0 ? yield* notLeader(key) : rows[0].segments
    },
    (reading) => within(PAGE_TIMEOUT_MS, "Reading a partition's segments")(turns.withPermit(reading))
  )

  return Effect.fnUntraced(function*(key, fenced) {
    const damaged = (fault: string) =>
      failed(`Partition ${key.topic}-${key.index} is not served: ${fault}. Restore the rows of log_id ${fenced.id}`)
    const head = decodeHead(fenced.head)
    if (Result.isFailure(head)) return yield* damaged("its row of heads is missing or unreadable")
    const { bounds: storedBounds, endOffset, segment: latest } = head.success

    const segments: Array<SharedSegment> = []
    for (let hasMore = true; hasMore;) {
      const page = decodeSegments(
        fenced.segments ?? (yield* readPage(key, fenced, segments.at(-1)?.id ?? BEFORE_ALL_IDS))
      )
      if (Result.isFailure(page)) return yield* damaged("one of its rows of segments is unreadable")
      for (const { id, summary } of page.success) {
        // A spread would make a larger object, and there may be millions.
        segments.push(Object.assign(emptySegment(id, 0), id === latest?.id ? latest.summary : summary))
      }
      hasMore = fenced.segments === null && page.success.length === SEGMENTS_PER_PAGE_MAX
    }
    segments.sort((a, b) => a.baseOffset - b.baseOffset)

    const bounds = storedBounds ?? NEW_BOUNDS
    const fault = firstFault(segments, bounds.startOffset, endOffset)
    if (fault !== undefined) return yield* damaged(`its rows of segments break off at offset ${fault}`)
    return { ...fenced, endOffset, bounds, segments }
  }, Effect.withSpan("Log.load", ({ index, topic }) => ({ attributes: { topic, partition: index } })))
}

/** `cacheBytes` is for the tails of all logs. With an object store, half of it is for downloads. */
export const sharedLogStore = Effect.fnUntraced(function*(
  view: View,
  commits: Commits,
  objects: ObjectStore | undefined,
  cacheBytes: number
): Effect.fn.Return<LogStore["Service"], never, Database | Scope.Scope> {
  const database = yield* Database
  const clock = yield* Clock.Clock
  const logs = new Map<Placement, SharedLog>()
  /** Fenced and read along with another, and not yet asked for. */
  const ready = new Map<Placement, Fenced>()
  /** Asked for, and still reading their segments. */
  const loading = new Map<Placement, Fenced>()
  const loadLog = makeLoadLog(database, view)
  const written = new WeakSet<Placement>()
  const oneAtATime = Semaphore.makeUnsafe(1)

  const shareBytes = objects === undefined ? cacheBytes : cacheBytes / 2
  const host: LogHost = {
    view,
    database,
    commits,
    tails: new TailBudget(shareBytes),
    readExtents: yield* makeExtentReader(objects, shareBytes),
    onClosed: ({ endOffset, placement }) => {
      logs.delete(placement)
      if (endOffset > 0) written.add(placement)
    }
  }

  const ledPlacementOf = ({ index, topicId }: PartitionKey): Placement | undefined => {
    const placement = view.layout.placementOf(topicId, index)
    return placement !== undefined && view.leads(placement) ? placement : undefined
  }

  /** Callers open one partition after another, so the first fetches the others that this broker leads. */
  const prepare = Effect.fnUntraced(function*(first: Placement, session: number) {
    const others = view.layout.placements().filter((each) =>
      each.session === session && each !== first && !logs.has(each) && !ready.has(each) && !loading.has(each)
    )
    const placements = new Map([first, ...others.slice(0, OPENED_AT_ONCE_MAX - 1)].map((each) => [each.id, each]))
    const [opening, ids] = [randomUUID(), [...placements.keys()]]
    yield* database.run(Sql.fenceLogs, [session, opening, ids])
    const share = Math.floor(SEGMENTS_AT_ONCE_MAX / ids.length)
    for (const row of yield* database.run(Sql.readLogs, [opening, ids, SMALL_SNAPSHOT_BYTES, share])) {
      const placement = placements.get(row.id)
      if (placement?.epoch !== row.epoch || !view.leads(placement)) continue
      ready.set(placement, { ...row, placement, session, opening })
    }
  })

  const fence = Effect.fnUntraced(
    function*(key: PartitionKey) {
      const placement = ledPlacementOf(key)
      if (placement === undefined || placement.session === null) return yield* notLeader(key)
      logs.get(placement)?.close(closed(key))
      loading.delete(placement)
      if (!ready.has(placement)) yield* prepare(placement, placement.session)
      const fenced = ready.get(placement)
      if (fenced === undefined) return yield* notLeader(key)
      ready.delete(placement)
      loading.set(placement, fenced)
      return fenced
    },
    (fencing) => within(2 * STATEMENT_TIMEOUT_MS, "Opening a partition")(oneAtATime.withPermit(fencing))
  )

  const open: LogStore["Service"]["open"] = Effect.fnUntraced(function*(key, settings) {
    const fenced = yield* fence(key)
    const { placement } = fenced
    const isLatest = () => loading.get(placement) === fenced
    const opened = yield* Effect.onError(
      loadLog(key, fenced),
      () => Effect.sync(() => isLatest() && loading.delete(placement))
    )
    if (!isLatest()) return yield* notLeader(key)
    loading.delete(placement)
    const log = new SharedLog({ key, settings, clock }, opened, host)
    logs.set(placement, log)
    return log
  })

  const holds = (key: PartitionKey): boolean => {
    const placement = ledPlacementOf(key)
    return placement !== undefined
      && (placement.wasWritten || written.has(placement) || (logs.get(placement)?.endOffset ?? 0) > 0)
  }

  /** The Catalog's commit deletes a topic's data. A caller's list of topics may lag, and is no ground for that. */
  const prune = (keep: (topicId: string) => boolean): Effect.Effect<void> =>
    Effect.sync(() => {
      for (const log of logs.values()) if (!keep(log.key.topicId)) log.close(closed(log.key))
    })

  yield* subscribe(view.changes, () => {
    for (const unopened of [ready, loading]) {
      for (const placement of unopened.keys()) if (!view.leads(placement)) unopened.delete(placement)
    }
    for (const log of logs.values()) {
      if (log.isServing) continue
      log.close(view.catalog.state.topics.has(log.key.topicId) ? notLeader(log.key) : closed(log.key))
    }
  })
  yield* Effect.addFinalizer(() => prune(() => false))
  return LogStore.of({ open, holds, prune })
})
