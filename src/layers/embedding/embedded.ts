import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { formatHostPort } from "../../schema/settings/listeners.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { BrokerError } from "../../services/embedding/BrokerError.ts"
import { type Embedded, localClient } from "../../services/embedding/Embedded.ts"
import { LocalClient } from "../../services/embedding/LocalClient.ts"
import { Acceptor } from "../../services/network/Acceptor.ts"
import { HttpPort } from "../../services/observability/HttpPort.ts"
import { Supervision } from "../../services/Supervision.ts"

const LOOPBACK_OF: Readonly<Record<string, string>> = { "": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1" }

/** Even while it is the only member, since another may join and take partitions at any moment. */
const inCluster = (): BrokerError =>
  new BrokerError({
    reason: "Invalid",
    message: "Typed topics do not work in a cluster, where this broker leads only some partitions. "
      + "Connect a Kafka client to its bootstrap address instead"
  })

export const embedded = (
  services: Context.Context<Acceptor | Cluster | HttpPort | LocalClient | Supervision>
): Embedded => {
  const [{ host, port }] = Context.get(services, Acceptor).addresses
  return {
    bootstrap: formatHostPort(LOOPBACK_OF[host] ?? host, port),
    httpUrl: Context.get(services, HttpPort).url,
    failure: Context.get(services, Supervision).failure,
    [localClient]: Context.get(services, Cluster).isShared
      ? Effect.failSync(inCluster)
      : Effect.succeed(Context.get(services, LocalClient))
  }
}
