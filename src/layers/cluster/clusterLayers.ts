/** A broker's place among others. A broker that is alone has the same services, and loads none of a cluster's code. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { hostname } from "node:os"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"
import { type Address, formatAddress, isEveryInterface } from "../../schema/settings/listeners.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { Peers } from "../../services/cluster/Peers.ts"
import { Startup } from "../../services/embedding/Startup.ts"
import type { Catalog } from "../../services/log/Catalog.ts"
import { LogStore } from "../../services/log/LogStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import { Topics } from "../../services/log/Topics.ts"
import { Acceptor, type ListenerAddress } from "../../services/network/Acceptor.ts"
import { Settings } from "../../services/Settings.ts"
import { isListedByOthers } from "./isListedByOthers.ts"
import { singleBroker } from "./singleBroker.ts"

const SNAPSHOTS_TIMEOUT_MS = 1000

export const ClusterLive: Layer.Layer<Cluster, never, LogStore | Startup> = Layer.effect(
  Cluster,
  Effect.map(Effect.all([LogStore, Startup]), ([{ cluster }, settings]) => cluster ?? singleBroker(settings["node.id"]))
)

export const PeersLive: Layer.Layer<Peers, never, Cluster | Catalog | Settings> = Layer.effect(
  Peers,
  Cluster.use(({ isShared }) =>
    isShared
      ? Effect.flatMap(Effect.promise(() => import("./connectPeers.ts")), ({ connectPeers }) => connectPeers)
      : Effect.succeed(
        Peers.of({
          call: () => Effect.die(new Error("A broker that is alone leads everything")),
          introduce: Effect.void
        })
      )
  )
)

/** Others cannot take an address from the client's connection, as this broker does for its own. */
const advertised = (settings: BrokerSettings, { host, listener: name, port }: ListenerAddress): Address => {
  const given = settings["advertised.listeners"].find((address) => address.name === name)
  return { name, host: given?.host || (isEveryInterface(host) ? hostname() : host), port: given?.port || port }
}

/** It opens after the listeners, and so hands over its partitions while it can still tell clients where they went. */
export const Membership: Layer.Layer<never, StorageError, Cluster | Peers | Acceptor | Settings | Topics> = Layer
  .effectDiscard(
    Effect.gen(function*() {
      const [cluster, peers, { addresses }, { current }] = yield* Effect.all([Cluster, Peers, Acceptor, Settings])
      const own = addresses.map((address) => advertised(current, address))
      yield* cluster.join(own, isListedByOthers(cluster, peers))
      if (cluster.isShared) {
        // Writes go on meanwhile, whereas they would wait for the next leader's replay.
        const { saveSnapshots } = yield* Topics
        yield* Effect.addFinalizer(() =>
          Effect.timeoutOption(Effect.interruptible(saveSnapshots), SNAPSHOTS_TIMEOUT_MS)
        )
      }
      for (const address of own.map(formatAddress)) {
        const twin = cluster.members.find(({ listeners, nodeId }) =>
          nodeId !== cluster.nodeId && listeners.some((each) => formatAddress(each) === address)
        )
        if (twin === undefined) continue
        yield* Effect.logWarning(
          `Broker ${twin.nodeId} also advertises ${address}, so nobody can tell the two apart: set listeners or advertised.listeners`
        )
      }
      yield* peers.introduce
    })
  )
