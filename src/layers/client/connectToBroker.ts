/** One connection to a broker, as its client: with TLS and SASL if they are asked for, and one request at a time. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { monotonicMs } from "../../fibers/monotonicMs.ts"
import type { ClientSecurity } from "../../schema/settings/clientSecurity.ts"
import { type Call, callOver } from "./callOver.ts"
import { logIn } from "./logIn.ts"
import { openFrames } from "./openFrames.ts"
import type { PeerError } from "./PeerError.ts"

/** The rest of a session's lifetime is for a request to reach the broker. */
const LIFETIME_SHARE = 0.8

export interface Destination {
  readonly host: string
  readonly port: number
  readonly clientId: string
  readonly security: ClientSecurity
}

/** It logs in before its first call, and again as its session nears the end. After a failure, open another. */
export const connectToBroker = Effect.fnUntraced(function*(
  { clientId, host, port, security }: Destination
): Effect.fn.Return<Call, PeerError, Scope.Scope> {
  const clock = yield* Clock.Clock
  const turn = yield* Semaphore.make(1)
  const call = callOver(yield* openFrames(host, port, security), clientId)
  let renewAtMs = -Infinity

  const stayLoggedIn = Effect.gen(function*() {
    const nowMs = monotonicMs(clock)
    if (security.login === undefined || nowMs < renewAtMs) return
    renewAtMs = nowMs + LIFETIME_SHARE * ((yield* logIn(call, security.login)) || Infinity)
  })
  return (api, version, body) => turn.withPermit(Effect.andThen(stayLoggedIn, call(api, version, body)))
})
