import type { BrokerSettings } from "../schema/settings/BrokerSettings.ts"
import type { Client } from "../services/network/Router.ts"

export interface Node {
  readonly nodeId: number
  readonly host: string
  readonly port: number
}

/** Where this client should connect. What `advertised.listeners` leaves open is taken from the address that it reached. */
export const advertisedNode = (settings: BrokerSettings, client: Client): Node => {
  const advertised = settings["advertised.listeners"].find(({ name }) => name === client.listener)
  return {
    nodeId: settings["node.id"],
    host: advertised?.host || client.localAddress,
    port: advertised?.port || client.localPort
  }
}
