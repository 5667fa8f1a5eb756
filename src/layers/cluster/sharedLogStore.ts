/** The LogStore of a cluster: it opens the partitions that this broker leads, and closes those that it loses. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import { within } from "../../fibers/cluster/within.ts"
import type { Placement } from "../../schema/cluster/rows.ts"
import * as Sql from "../../schema/cluster/statements.ts"
import { STATEMENT_TIMEOUT_MS } from "../../services/cluster/Database.ts"
import { LogStore, type PartitionKey } from "../../services/log/LogStore.ts"
import { StorageError } from "../../services/log/StorageError.ts"
import { makeLoadLog } from "./loadLog.ts"
import { type Fenced, type LogHost, notLeader, SharedLog } from "./SharedLog.ts"

const OPENED_AT_ONCE_MAX = 2000
/** A snapshot up to this size comes with its log. */
const SMALL_SNAPSHOT_BYTES = 4096
/** The logs that are fenced together share this. One that has more than its share reads its own. */
const SEGMENTS_AT_ONCE_MAX = 20_000

const closed = ({ index, topic }: PartitionKey): StorageError =>
  new StorageError({ reason: "Closed", message: `Partition ${topic}-${index} is closed` })

export const sharedLogStore = Effect.fnUntraced(function*(
  parts: Omit<LogHost, "onClosed">
): Effect.fn.Return<LogStore["Service"], never, Scope.Scope> {
  const { database, view } = parts
  const logs = new Map<Placement, SharedLog>()
  /** Fenced and read along with another, and not yet asked for. */
  const ready = new Map<Placement, Fenced>()
  /** Asked for, and still reading their segments. */
  const loading = new Map<Placement, Fenced>()
  const loadLog = makeLoadLog(database, view)
  const written = new WeakSet<Placement>()
  const oneAtATime = Semaphore.makeUnsafe(1)

  const host: LogHost = {
    ...parts,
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
    const log = new SharedLog(key, settings, opened, host)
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

  view.listeners.push(() => {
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
