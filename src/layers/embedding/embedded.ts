import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { formatHostPort } from "../../schema/settings/listeners.ts"
import { type Embedded, localClient } from "../../services/embedding/Embedded.ts"
import { LocalClient } from "../../services/embedding/LocalClient.ts"
import { Acceptor } from "../../services/network/Acceptor.ts"
import { HttpPort } from "../../services/observability/HttpPort.ts"
import { Supervision } from "../../services/Supervision.ts"

const LOOPBACK_OF: Readonly<Record<string, string>> = { "": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1" }

export const embedded = (services: Context.Context<Acceptor | HttpPort | LocalClient | Supervision>): Embedded => {
  const [{ host, port }] = Context.get(services, Acceptor).addresses
  return {
    bootstrap: formatHostPort(LOOPBACK_OF[host] ?? host, port),
    httpUrl: Context.get(services, HttpPort).url,
    failure: Context.get(services, Supervision).failure,
    [localClient]: Effect.succeed(Context.get(services, LocalClient))
  }
}
