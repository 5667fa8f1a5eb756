/** The three stages, speaking Kafka's protocol within the limits that the settings give. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import makeKafkaProtocol, { type KafkaProtocolOptions } from "../schema/messages/kafkaProtocol.ts"
import type { NetworkOptions } from "../schema/network/Limits.ts"
import type { ProtocolModule } from "../schema/network/Protocol.ts"
import type { BrokerSettings } from "../schema/settings/BrokerSettings.ts"
import type { Acceptor } from "../services/network/Acceptor.ts"
import type { Handler } from "../services/network/Handler.ts"
import type { Processor } from "../services/network/Processor.ts"
import type { Router } from "../services/network/Router.ts"
import type { ListenError } from "../services/network/Transport.ts"
import { Settings } from "../services/Settings.ts"
import type { Supervision } from "../services/Supervision.ts"
import { locateKafkaProtocol } from "./locateKafkaProtocol.ts"
import { NetworkLive } from "./network/NetworkLive.ts"

/** Kafka turns these limits off with any value below 1. */
const orUnlimited = (limit: number): number => limit > 0 ? limit : Infinity

export const kafkaProtocolOf = (settings: BrokerSettings): ProtocolModule<KafkaProtocolOptions> => ({
  locate: locateKafkaProtocol,
  options: { expandedBytesMax: settings["max.decompressed.batch.bytes"] },
  make: makeKafkaProtocol
})

export const networkOptionsOf = (settings: BrokerSettings): NetworkOptions => ({
  handlers: settings["num.io.threads"],
  queuedRequestsMax: settings["queued.max.requests"],
  workers: settings["num.network.threads"],
  requestBudgetBytes: orUnlimited(settings["queued.max.request.bytes"]),
  responseBudgetBytes: settings["queued.max.response.bytes"],
  frameBytesMax: settings["socket.request.max.bytes"],
  idleMs: orUnlimited(settings["connections.max.idle.ms"]),
  timesRequests: settings["http.port"] !== null,
  drainMs: settings["shutdown.timeout.ms"],
  listeners: settings["listeners"],
  maxConnections: settings["max.connections"],
  maxCreationRate: settings["max.connection.creation.rate"],
  maxConnectionsPerAddress: settings["max.connections.per.ip"],
  maxConnectionsOverrides: settings["max.connections.per.ip.overrides"],
  backlog: settings["socket.listen.backlog.size"],
  sendBufferBytes: settings["socket.send.buffer.bytes"],
  receiveBufferBytes: settings["socket.receive.buffer.bytes"]
})

export const KafkaNetwork: Layer.Layer<Acceptor | Processor | Handler, ListenError, Router | Settings | Supervision> =
  Layer.unwrap(
    Effect.map(Settings, ({ current }) => NetworkLive(kafkaProtocolOf(current), networkOptionsOf(current)))
  )
