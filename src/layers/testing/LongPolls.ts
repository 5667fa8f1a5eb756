/**
 * A real client gives up on a Fetch that outlasts its own wait, and sends no heartbeat meanwhile. So in a test a long
 * poll ends when either clock says so: the broker's, or the real one.
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { KafkaReply } from "../../apis/faults/outcome.ts"
import { sleepReally } from "../../fibers/testing/realTime.ts"
import type { KafkaRequest, KafkaResponse } from "../../schema/messages/envelope.ts"
import { Fetch } from "../../schema/messages/Fetch.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import { type Parked, parked, Router, type Routes } from "../../services/network/Router.ts"
import { Settings } from "../../services/Settings.ts"

export interface LongPolls {
  readonly layer: Layer.Layer<Router, never, Router | Settings>
  /** Answers those that wait now, so that what happens next is met by a new request. */
  readonly endAll: Effect.Effect<void>
}

export const makeLongPolls = (): LongPolls => {
  const waiting = new Set<Parked<KafkaReply>>()

  const watched = (poll: Parked<KafkaReply>, waitMs: number): Parked<KafkaReply> => {
    const alarm = sleepReally(waitMs).pipe(Effect.map(() => poll.hurry?.()), Effect.andThen(Effect.never))
    const answer = Effect.acquireUseRelease(
      Effect.sync(() => waiting.add(poll)),
      () => Effect.raceFirst(poll.answer, alarm),
      () => Effect.sync(() => waiting.delete(poll))
    )
    return parked(answer, poll.hurry)
  }

  const make = Effect.gen(function*() {
    const inner = (yield* Router) as Routes<KafkaRequest, KafkaResponse>
    const settings = yield* Settings
    const routes: Routes<KafkaRequest, KafkaResponse> = {
      route: (request, client, scope) => {
        const routed = inner.route(request, client, scope)
        if (request.apiKey !== Fetch.key) return routed
        const waitMs = Math.min(
          (request.body as RequestOf<typeof Fetch>).maxWaitMs,
          settings.current["fetch.max.wait.ms"]
        )
        return Effect.map(routed, (outcome) => outcome._tag === "Parked" ? watched(outcome, waitMs) : outcome)
      }
    }
    return routes
  })

  const endAll = Effect.gen(function*() {
    const polls = [...waiting]
    for (const poll of polls) poll.hurry?.()
    while (polls.some((poll) => waiting.has(poll))) yield* Effect.yieldNow
  })
  return { layer: Layer.effect(Router, make), endAll }
}
