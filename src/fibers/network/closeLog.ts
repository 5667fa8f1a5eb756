import * as Effect from "effect/Effect"
import { makeRationedLog, type Warn } from "../rationedLog.ts"

/** Says why a connection was closed. */
export const makeCloseLog: Effect.Effect<Warn> = Effect.map(
  makeRationedLog,
  (warn) => (line) => Effect.annotateLogs(warn(line), { event: "connection_closed" })
)
