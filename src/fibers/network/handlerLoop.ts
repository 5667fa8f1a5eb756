/** One Handler. It routes the requests of a run in order, and parks once if any of them must wait. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { noResponses, type ToProcessor } from "../../schema/network/Mail.ts"
import type { Run } from "../../services/network/Handler.ts"
import { type Parked, type Reply, Router } from "../../services/network/Router.ts"
import { stopwatchMs } from "./stopwatchMs.ts"

type Outcome = Reply<unknown> | Parked<Reply<unknown>>

/** What the Handlers share. */
export interface Channel {
  readonly requestQueue: Queue.Dequeue<Run>
  /** Offers to the responseQueue of that Processor, if it still lives. */
  readonly send: (processorId: number, mail: ToProcessor) => void
  /** Keeps track of parked work while its answer is awaited, so that it can be hurried. */
  readonly wait: (parked: Parked<Reply<unknown>>) => Effect.Effect<Reply<unknown>>
  readonly timesRequests: boolean
  readonly load: { busyHandlers: number; parkedRuns: number; busyMsTotal: number }
}

/** All that is needed to answer a run. Parked work keeps this, and not the run with its frames. */
interface ReturnAddress {
  readonly processorId: number
  readonly connectionId: number
  readonly scope: Scope.Closeable
  readonly takenAtMs: number
  readonly routedAtMs: number
}

/** A defect in one request costs only its connection. */
const closeOnDefect = (defect: unknown): Effect.Effect<Reply<never>> =>
  Effect.succeed({ _tag: "Close", reason: `its request broke the broker: ${Cause.pretty(Cause.die(defect))}` })

const respond = (channel: Channel, to: ReturnAddress, replies: ReadonlyArray<Reply<unknown>>): void => {
  const responses: Array<unknown> = []
  let closeReason: string | undefined
  for (const reply of replies) {
    if (reply._tag === "Send") responses.push(reply.response)
    if (reply._tag === "Close") {
      closeReason = reply.reason
      break
    }
  }
  const { connectionId, routedAtMs, takenAtMs } = to
  const confirm = to.scope.state._tag === "Open"
  const times = channel.timesRequests ? { takenAtMs, routedAtMs, answeredAtMs: stopwatchMs() } : undefined
  channel.send(to.processorId, { _tag: "Responses", connectionId, responses, closeReason, confirm, times })
}

const respondLater = Effect.fnUntraced(function*(channel: Channel, to: ReturnAddress, outcomes: Array<Outcome>) {
  const replies: Array<Reply<unknown>> = []
  for (const outcome of outcomes) {
    replies.push(outcome._tag === "Parked" ? yield* Effect.catchDefect(channel.wait(outcome), closeOnDefect) : outcome)
  }
  respond(channel, to, replies)
})

const park = (channel: Channel, to: ReturnAddress, outcomes: Array<Outcome>): Effect.Effect<void> =>
  Effect.map(Effect.forkIn(respondLater(channel, to, outcomes), to.scope, { startImmediately: true }), (later) => {
    channel.load.parkedRuns++
    later.addObserver((exit) => {
      channel.load.parkedRuns--
      if (exit._tag === "Failure") channel.send(to.processorId, noResponses(to.connectionId))
    })
  })

export const handlerLoop = Effect.fnUntraced(function*(channel: Channel) {
  const router = yield* Router
  const { load } = channel
  const nowMs = channel.timesRequests ? stopwatchMs : () => 0

  const handle = Effect.fnUntraced(function*({ client, mail, processorId, scope }: Run) {
    const takenAtMs = nowMs()
    load.busyHandlers++
    channel.send(processorId, { _tag: "Taken", credits: mail.credits })
    const outcomes: Array<Outcome> = []
    for (const request of mail.requests) {
      const routed = Effect.suspend(() => router.route(request, client, scope))
      const outcome = yield* Effect.catchDefect(routed, closeOnDefect)
      outcomes.push(outcome)
      if (outcome._tag === "Close") break
    }
    if (mail.charge !== undefined) channel.send(processorId, { _tag: "Released", charge: mail.charge })

    const to: ReturnAddress = { processorId, connectionId: mail.connectionId, scope, takenAtMs, routedAtMs: nowMs() }
    load.busyHandlers--
    load.busyMsTotal += to.routedAtMs - takenAtMs
    if (outcomes.every((outcome) => outcome._tag !== "Parked")) return respond(channel, to, outcomes)
    yield* park(channel, to, outcomes)
  })

  while (true) yield* Effect.flatMap(Queue.take(channel.requestQueue), handle)
})
