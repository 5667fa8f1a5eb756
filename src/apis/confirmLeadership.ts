import * as Effect from "effect/Effect"
import type { Cluster } from "../services/cluster/Cluster.ts"

/**
 * A broker may hear late that a partition has moved. It can then commit nothing, but could still tell a consumer an old
 * offset to resume from, so such answers ask the database first. Yields whether that worked.
 */
export const confirmLeadership = (cluster: Cluster["Service"]): Effect.Effect<boolean> =>
  Effect.isSuccess(cluster.refresh)
