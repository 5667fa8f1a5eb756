import * as Effect from "effect/Effect"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"
import { authenticates } from "../../schema/settings/listenerSecurity.ts"

const LOOPBACK = /^(localhost|(::ffff:)?127(\.\d+){3}|[0:]*:0*1)$/i

export const isLoopback = (host: string): boolean => LOOPBACK.test(host)

/** Says which listeners let in anyone who can reach this machine. */
export const warnIfExposed = (settings: BrokerSettings): Effect.Effect<void> =>
  Effect.forEach(
    settings["listeners"].filter((listener) => !authenticates(listener) && !isLoopback(listener.host)),
    ({ host, name }) =>
      Effect.logWarning(
        `The listener ${name} lets in anyone who can reach ${
          host || "this machine"
        }, without authentication: see docs/security.md`
      ),
    { discard: true }
  )
