/** A client is told only that it may not. The log says which ACL it lacks. */
import * as Effect from "effect/Effect"
import { makeRationedLog } from "../../fibers/rationedLog.ts"
import { servedApi } from "../../schema/messages/envelope.ts"
import type { Call } from "../Endpoint.ts"

const NAME_LENGTH_MAX = 256

export const makeDenialLog: Effect.Effect<(apiKey: number, call: Call) => Effect.Effect<void>> = Effect.map(
  makeRationedLog,
  (warn) => (apiKey, { client: { principal, remoteAddress }, rights: { denial } }) => {
    if (denial === undefined) return Effect.void
    const resource = `${denial.type} ${JSON.stringify(denial.name.slice(0, NAME_LENGTH_MAX))}`
    return Effect.annotateLogs(
      warn(`Denied ${principal} at ${remoteAddress} ${denial.operation} on ${resource}, in ${servedApi(apiKey).name}`),
      { event: "access_denied", principal }
    )
  }
)
