/** SaslHandshake 0-1 and SaslAuthenticate 0-2. A session answers those that are in turn, so only the rest come here. */
import * as Effect from "effect/Effect"
import { endpoint } from "../requests/Call.ts"
import { SaslAuthenticate, SaslHandshake } from "../schema/messages/security.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"

const OUT_OF_TURN = Effect.succeed({
  errorCode: ErrorCode.IllegalSaslState,
  errorMessage: "This listener has no SASL, or the connection has already authenticated"
})

export const saslHandshake = endpoint(SaslHandshake, Effect.succeed(() => OUT_OF_TURN))

export const saslAuthenticate = endpoint(SaslAuthenticate, Effect.succeed(() => OUT_OF_TURN))
