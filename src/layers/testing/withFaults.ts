/** Wraps Kafka's Router with the faults that are in force. A delay is parked, so it slows only its own connection. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { apiNameOf, nameOf, topicsOf } from "../../apis/faults/describeRequest.ts"
import { hurryOf, mapReply, type Outcome, replyOf, type Route } from "../../apis/faults/outcome.ts"
import { refuse, refuseTopics } from "../../apis/faults/refuse.ts"
import type { FaultBook } from "../../core/testing/FaultBook.ts"
import { codeOf } from "../../schema/embedding/errorNames.ts"
import type { KafkaRequest, KafkaResponse } from "../../schema/messages/envelope.ts"
import type { CheckedFault } from "../../schema/testing/inputs.ts"
import { Topics } from "../../services/log/Topics.ts"
import { type Client, parked, Router, type Routes } from "../../services/network/Router.ts"

const DROPPED = { _tag: "Close", reason: "an injected fault dropped it" } as const

const delayed = (outcome: Outcome, delayMs: number): Outcome =>
  parked(Effect.tap(replyOf(outcome), Effect.sleep(delayMs)), hurryOf(outcome))

export const withFaults = (faults: FaultBook): Layer.Layer<Router, never, Router | Topics> =>
  Layer.effect(
    Router,
    Effect.gen(function*() {
      const inner = (yield* Router) as Routes<KafkaRequest, KafkaResponse>
      const topics = yield* Topics
      /** Their drop may be parked, and requests that came behind it must not be carried out meanwhile. */
      const dropped = new WeakSet<Client>()

      const matches = (request: KafkaRequest) => ({ api, clientId, diskFull, topic }: CheckedFault): boolean =>
        diskFull === undefined
        && (api === undefined || api === apiNameOf(request))
        && (clientId === undefined || clientId === request.clientId)
        && (topic === undefined || topicsOf(topics, request).includes(topic))

      const suffer = (
        { drop, error, topic }: CheckedFault,
        request: KafkaRequest,
        route: Route
      ): Effect.Effect<Outcome> => {
        if (drop === "before") return Effect.succeed(DROPPED)
        if (drop === "after") return Effect.map(route(request), (outcome) => mapReply(outcome, () => DROPPED))
        if (error === undefined) return route(request)
        return topic === undefined
          ? refuse(request, codeOf(error), route)
          : refuseTopics(request, codeOf(error), (ref) => nameOf(topics, ref) === topic, route)
      }

      const routes: Routes<KafkaRequest, KafkaResponse> = {
        route: (request, client, scope) => {
          if (dropped.has(client)) return Effect.succeed(DROPPED)
          const fault = faults.strike(matches(request))
          if (fault === undefined) return inner.route(request, client, scope)
          if (fault.drop !== undefined) dropped.add(client)
          const outcome = suffer(fault, request, (each) => inner.route(each, client, scope))
          const { delayMs } = fault
          return delayMs === undefined ? outcome : Effect.map(outcome, (each) => delayed(each, delayMs))
        }
      }
      return routes
    })
  )
