/** A cluster's storage as the settings describe it. None of its code, nor its clients, is loaded until it is built. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"
import type { Cluster } from "../../services/cluster/Cluster.ts"
import type { Catalog } from "../../services/log/Catalog.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import type { Supervision } from "../../services/Supervision.ts"

/** Well over the longest lease, upload and commit together. */
const GRACE_MS = 5 * 60_000

export const clusterStorageOf = (
  settings: BrokerSettings,
  databaseUrl: string
): Layer.Layer<LogStore | Catalog | Cluster, StorageError, Supervision> =>
  Layer.unwrap(Effect.gen(function*() {
    const url = settings["cluster.object.store.url"]
    const { ClusterStorage } = yield* Effect.promise(() => import("./ClusterStorage.ts"))
    const endpoint = settings["cluster.object.store.endpoint"] ?? undefined
    const region = settings["cluster.object.store.region"] ?? undefined
    return ClusterStorage({
      databaseUrl: Redacted.make(databaseUrl),
      objectStore: url === null ? undefined : { url, endpoint, region },
      nodeId: settings["node.id"],
      clusterId: settings["cluster.id"] ?? undefined,
      leaseMs: settings["cluster.lease.ms"],
      cacheBytes: settings["cluster.cache.bytes"],
      uploadIntervalMs: settings["cluster.upload.interval.ms"],
      graceMs: GRACE_MS
    })
  }))
