import * as Effect from "effect/Effect"
import { makeRationedLog, type Warn } from "../rationedLog.ts"

export const OUT_OF_DESCRIPTORS = "Closed a new connection: the process is short of file descriptors. Raise `ulimit -n`"

/** Says why a connection was closed. */
export const makeCloseLog: Effect.Effect<Warn> = Effect.map(
  makeRationedLog,
  (warn) => (line) => Effect.annotateLogs(warn(line), { event: "connection_closed" })
)
