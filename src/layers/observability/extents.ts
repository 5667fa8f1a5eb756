/** How far partitions reach, for working out lag. In a cluster it asks each other leader, with two requests. */
import * as Effect from "effect/Effect"
import type { ExtentOf } from "../../core/observability/lag.ts"
import { ListOffsets } from "../../schema/messages/ListOffsets.ts"
import { type Asked, askFor, type Extents, extentsIn, keyOf } from "../../schema/observability/listedOffsets.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { Peers } from "../../services/cluster/Peers.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import { Topics } from "../../services/log/Topics.ts"
import { viewPartitions } from "./topicViews.ts"

/** A broker that is frozen must not hold up the scrapes of the others. */
export const PEER_WAIT_MS = 2000

const extentsAt = (nodeId: number, asked: ReadonlyArray<Asked>): Effect.Effect<Extents, never, Peers> =>
  Peers.use(({ call }) => Effect.forEach(askFor(asked), (request) => call(nodeId, ListOffsets, 6, request))).pipe(
    Effect.map(([starts, ends]) => extentsIn(starts, ends)),
    Effect.timeout(PEER_WAIT_MS),
    Effect.orElseSucceed((): Extents => new Map())
  )

/** A partition that is offline, or whose leader does not answer, has none. */
export const extentsOf = Effect.fnUntraced(function*(
  names: ReadonlySet<string>
): Effect.fn.Return<ExtentOf, never, Topics | LogStore | Cluster | Peers> {
  const [topics, cluster] = yield* Effect.all([Topics, Cluster])
  const known: Extents = new Map()
  const askedByLeader = new Map<number, Array<Asked>>()
  for (const topic of [...names].flatMap((name) => topics.byName.get(name) ?? [])) {
    for (const { leader, log, partition } of yield* viewPartitions(topic)) {
      if (log !== null) known.set(keyOf(topic.name, partition), log)
      if (leader === null || leader === cluster.nodeId) continue
      if (!askedByLeader.has(leader)) askedByLeader.set(leader, [])
      askedByLeader.get(leader)!.push({ topic: topic.name, partition })
    }
  }
  const answers = yield* Effect.forEach(askedByLeader, (each) => extentsAt(...each), { concurrency: "unbounded" })
  for (const answer of answers) for (const [key, extent] of answer) known.set(key, extent)
  return (topic, partition) => known.get(keyOf(topic, partition))
})
