/**
 * Routes a request past its client's quotas and its API's guard to the endpoint, and puts the answer in the envelope that
 * the request came in. Whatever has to wait on the way is parked.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { endpoints } from "../apis/list.ts"
import { guards } from "../apis/guards/guards.ts"
import { SegmentedLog } from "../log/SegmentedLog.ts"
import { type Answer, type Endpoint, isBody, mapAnswer, type Serve, type Served } from "../requests/Call.ts"
import { Gate, makeDenialLog } from "../requests/Guard.ts"
import { metered } from "../requests/metered.ts"
import { parkingIfItWaits } from "../requests/parking.ts"
import { AppendsAtOnce } from "../requests/produce/waitingProduce.ts"
import { apis } from "../schema/messages/apis.ts"
import type { KafkaRequest, KafkaResponse } from "../schema/messages/envelope.ts"
import { Produce } from "../schema/messages/records.ts"
import type { Api } from "../schema/wire/Api.ts"
import { UNRESTRICTED } from "../security/state/Rights.ts"
import { Authorizer, Quotas } from "../services/access.ts"
import { type Reply, Router, type Routes } from "../services/Router.ts"
import { Topics } from "../services/Topics.ts"
import { AuthorizerLive } from "./AuthorizerLive.ts"
import { QuotasLive } from "./QuotasLive.ts"

type Needs = Effect.Services<typeof endpoints[number]["make"]>
type Header = Omit<KafkaResponse, "body">
type KafkaRoutes = Routes<KafkaRequest, KafkaResponse>

const toReply = ({ apiKey, correlationId, version }: Header, answer: Answer<Api>): Reply<KafkaResponse> =>
  isBody(answer) ? { _tag: "Send", response: { apiKey, version, correlationId, body: answer } } : answer

/** It takes the header apart from the request, so that parked work does not keep the request's frame. */
const replyWith = (header: Header) => (served: Served<Api>) => mapAnswer(served, (answer) => toReply(header, answer))

const makeServe = Effect.fnUntraced(function*(api: Api) {
  const endpoint = (endpoints as ReadonlyArray<Endpoint<Needs>>).find((each) => each.api === api)
  const guard = guards.find((each) => each.api === api)
  if (endpoint === undefined) return yield* Effect.die(new Error(`${api.name} is advertised, and has no endpoint`))
  if (guard === undefined) return yield* Effect.die(new Error(`${api.name} has no guard to say what it authorises`))
  const [serve, topics] = yield* Effect.all([endpoint.make, Topics])
  const guarded: Serve<Api> = (request, call) => guard.check(request, new Gate(api, serve, topics, call))
  return { serve, guarded }
})

const make = Effect.gen(function*() {
  const [authorizer, quotas, clock, logDenial] = yield* Effect.all([Authorizer, Quotas, Clock.Clock, makeDenialLog])
  const byKey: Array<{ readonly serve: Serve<Api>; readonly guarded: Serve<Api> }> = []
  for (const api of apis) byKey[api.key] = yield* makeServe(api)

  const authorised: KafkaRoutes["route"] = (request, client, scope) => {
    const { apiKey, body, clientId, correlationId, inspections = [], version } = request
    const rights = authorizer.rightsOf(client)
    const call = { version, clientId, client, rights, inspections, scope }
    const served = rights === UNRESTRICTED
      ? byKey[apiKey].serve(body as never, call)
      : Effect.flatMap(byKey[apiKey].guarded(body as never, call), logDenial(apiKey, call))
    // A Produce parks itself, since it must first take its batches out of their frame.
    const unheld = apiKey === Produce.key ? served : parkingIfItWaits(served, scope)
    return Effect.map(unheld, replyWith({ apiKey, version, correlationId }))
  }

  const routes: KafkaRoutes = {
    route: (request, client, scope) =>
      quotas.all.size === 0
        ? authorised(request, client, scope)
        : metered(quotas, clock, request, client, (each) => authorised(each, client, scope))
  }
  return routes
})

/** A wrapper passes on any mark that a log may have, so only the function itself can tell that it is not wrapped. */
const OwnLogsAppendAtOnce = Layer.succeed(AppendsAtOnce, (log) => log.append === SegmentedLog.prototype.append)

export const KafkaRouter: Layer.Layer<
  Router,
  never,
  Exclude<Needs, Authorizer | Quotas | AppendsAtOnce | Scope.Scope>
> = Layer.effect(Router, make).pipe(Layer.provide([AuthorizerLive, QuotasLive, OwnLogsAppendAtOnce]))
