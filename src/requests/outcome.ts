import * as Effect from "effect/Effect"
import { ErrorCode, type Refusal } from "../schema/wire/ErrorCode.ts"

export type Outcome = Pick<Refusal, "errorCode" | "errorMessage">

/** To check one change of a topic or of settings, in the units of `Steps`. */
export const CHANGE_COST = 50

const DONE: Outcome = { errorCode: ErrorCode.None, errorMessage: null }

/** How a change ended, as the fields of its entry in a response. */
export const outcomeOf = (change: Effect.Effect<void, Refusal>): Effect.Effect<Outcome> =>
  Effect.match(change, {
    onSuccess: () => DONE,
    onFailure: ({ errorCode, errorMessage }) => ({ errorCode, errorMessage })
  })
