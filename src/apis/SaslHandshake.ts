/** SaslHandshake 0–1. `security/sessions.ts` answers those that are in turn, so only the rest come here. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { open } from "../requests/Guard.ts"
import { SaslHandshake } from "../schema/messages/security.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"

export default define(SaslHandshake, {
  guard: open,
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.succeed(() => Effect.succeed({ errorCode: ErrorCode.IllegalSaslState }))
})
