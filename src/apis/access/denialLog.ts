/** A client is told only that it may not. The log says which ACL it lacks. */
import * as Effect from "effect/Effect"
import { isTagged } from "effect/Predicate"
import { makeRationedLog, type Warn } from "../../fibers/rationedLog.ts"
import { servedApi } from "../../schema/messages/envelope.ts"
import type { Api } from "../../schema/wire/Api.ts"
import { type Parked, parked } from "../../services/network/Router.ts"
import type { Answer, Call, Served } from "../Endpoint.ts"

const NAME_LENGTH_MAX = 256

const report = (warn: Warn, apiKey: number, { client, rights: { denial } }: Call): Effect.Effect<void> => {
  if (denial === undefined) return Effect.void
  const { principal, remoteAddress } = client
  const resource = `${denial.type} ${JSON.stringify(denial.name.slice(0, NAME_LENGTH_MAX))}`
  return Effect.annotateLogs(
    warn(`Denied ${principal} at ${remoteAddress} ${denial.operation} on ${resource}, in ${servedApi(apiKey).name}`),
    { event: "access_denied", principal }
  )
}

type LogDenial = (apiKey: number, call: Call) => (served: Served<Api>) => Effect.Effect<Served<Api>>

/** Parked work may be denied later, as a Fetch is. */
export const makeDenialLog: Effect.Effect<LogDenial> = Effect.map(
  makeRationedLog,
  (warn) => (apiKey, call) => (served) => {
    if (call.rights.denial !== undefined || !isTagged(served, "Parked")) {
      return Effect.as(report(warn, apiKey, call), served)
    }
    const { answer, hurry } = served as Parked<Answer<Api>>
    return Effect.succeed(parked(Effect.tap(answer, () => report(warn, apiKey, call)), hurry))
  }
)
