/** Where metrics come from. Nothing is counted here: each source asks a part of the broker what it already knows. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { IdleMeter } from "../../core/observability/IdleMeter.ts"
import { sumOf } from "../../core/observability/lag.ts"
import {
  acceptorSeries,
  groupSeries,
  handlerSeries,
  labelled,
  processorSeries,
  type Series,
  topicSeries
} from "../../core/observability/series.ts"
import { monotonicMs } from "../../fibers/monotonicMs.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import type { Peers } from "../../services/cluster/Peers.ts"
import type { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import { Topics } from "../../services/log/Topics.ts"
import { Acceptor } from "../../services/network/Acceptor.ts"
import { Handler } from "../../services/network/Handler.ts"
import { Processor } from "../../services/network/Processor.ts"
import { Settings } from "../../services/Settings.ts"
import { listGroups } from "./groupViews.ts"
import { listTopics } from "./topicViews.ts"

/** The parts of the broker that are looked at. */
export type Observed =
  | Acceptor
  | Processor
  | Handler
  | Topics
  | LogStore
  | GroupCoordinator
  | Cluster
  | Peers
  | Settings

export type Source = Effect.Effect<ReadonlyArray<Series>, never, Observed>

export const holdsLease = ({ members, nodeId }: Cluster["Service"]): boolean =>
  members.some((member) => member.nodeId === nodeId)

const membership: Source = Effect.gen(function*() {
  const [cluster, topics] = yield* Effect.all([Cluster, Topics])
  if (!cluster.isShared) return []
  const partitions = [...topics.byId.values()].flatMap((topic) => topic.partitions)
  return labelled(
    {},
    {
      cluster_members: cluster.members.length,
      cluster_lease_held: Number(holdsLease(cluster)),
      cluster_partitions_led: sumOf(partitions, ({ isLedHere }) => Number(isLedHere)),
      cluster_sql_statements_total: cluster.traffic.sqlStatementsTotal,
      cluster_object_requests_total: cluster.traffic.objectRequestsTotal
    }
  )
})

export const makeSources: Effect.Effect<ReadonlyArray<Source>, never, Settings> = Effect.gen(function*() {
  const clock = yield* Clock.Clock
  const startedAtMs = monotonicMs(clock)
  // Timing costs each request a little, so only the HTTP port turns it on.
  const timesRequests = (yield* Settings).current["http.port"] !== null
  const handlerMeter = new IdleMeter()
  const processorMeters: Array<IdleMeter> = []

  const handlers = Effect.map(Handler.use(({ stats }) => stats), (stats) => {
    const reading = { busyMs: stats.busyMsTotal / stats.handlers, elapsedMs: monotonicMs(clock) - startedAtMs }
    return handlerSeries(stats, timesRequests ? handlerMeter.read(reading) : undefined)
  })
  const processors = Effect.map(Processor.use(({ stats }) => stats), (pool) =>
    pool.flatMap((stats, index) => {
      const meter = processorMeters[index] ??= new IdleMeter()
      const reading = { busyMs: stats.busyMsTotal, elapsedMs: stats.busyMsTotal + stats.idleMsTotal }
      return processorSeries(stats, index, meter.read(reading))
    }))

  return [
    Effect.map(Acceptor.use(({ stats }) => stats), acceptorSeries),
    handlers,
    processors,
    membership,
    Effect.map(listTopics(""), topicSeries),
    Effect.map(listGroups(""), groupSeries)
  ]
})
