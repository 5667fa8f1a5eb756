/** Routes a request to the endpoint of its API key, and puts the answer in the envelope that the request came in. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { isTagged } from "effect/Predicate"
import type { Answer, Endpoint, Serve } from "../apis/Endpoint.ts"
import { endpoints } from "../apis/endpoints.ts"
import { UNRESTRICTED } from "../core/access/Rights.ts"
import { apis } from "../schema/messages/apis.ts"
import type { KafkaRequest, KafkaResponse } from "../schema/messages/envelope.ts"
import type { Api } from "../schema/wire/Api.ts"
import { type Parked, parked, type Reply, Router, type Routes } from "../services/network/Router.ts"

type Needs = Effect.Services<typeof endpoints[number]["make"]>
type Header = Omit<KafkaResponse, "body">

/** A body may have a tag of its own: a `Refusal` is a whole response to some APIs. */
const isBody = (answer: Answer<Api>): boolean => !(isTagged(answer, "NoOp") || isTagged(answer, "Close"))

const toReply = ({ apiKey, correlationId, version }: Header, answer: Answer<Api>): Reply<KafkaResponse> =>
  isBody(answer) ? { _tag: "Send", response: { apiKey, version, correlationId, body: answer } } : answer as Reply<never>

/** It takes the header apart from the request, so that parked work does not keep the request's frame. */
const replyWith = (header: Header) => (answer: Answer<Api> | Parked<Answer<Api>>) => {
  if (!isTagged(answer, "Parked")) return toReply(header, answer as Answer<Api>)
  const waiting = answer as Parked<Answer<Api>>
  return parked(Effect.map(waiting.answer, (later) => toReply(header, later)), waiting.hurry)
}

const make = Effect.gen(function*() {
  const serveByKey: Array<Serve<Api>> = []
  for (const each of endpoints as ReadonlyArray<Endpoint<Needs>>) serveByKey[each.api.key] = yield* each.make
  const unserved = apis.find(({ key }) => serveByKey[key] === undefined)
  if (unserved !== undefined) return yield* Effect.die(new Error(`${unserved.name} is advertised, and has no endpoint`))

  const routes: Routes<KafkaRequest, KafkaResponse> = {
    route: ({ apiKey, body, clientId, correlationId, inspections = [], version }, client, scope) =>
      Effect.map(
        serveByKey[apiKey](body as never, { version, clientId, client, rights: UNRESTRICTED, inspections, scope }),
        replyWith({ apiKey, version, correlationId })
      )
  }
  return routes
})

export const KafkaRouter: Layer.Layer<Router, never, Needs> = Layer.effect(Router, make)
