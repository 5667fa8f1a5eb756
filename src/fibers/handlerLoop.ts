/**
 * One Handler. It takes a run, which is one connection's next few requests, off the requestQueue and routes them in
 * order. If any of them must wait, the run is parked in a fiber of its own, and the Handler takes the next.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { stopwatchMs } from "../runtime/time.ts"
import { type Charge, noResponses, type ToProcessor } from "../schema/network/Mail.ts"
import type { Run } from "../services/Handler.ts"
import { backlogs, type Parked, type Reply, Router } from "../services/Router.ts"

type Outcome = Reply<unknown> | Parked<Reply<unknown>>

const isReply = (outcome: Outcome): outcome is Reply<unknown> => outcome._tag !== "Parked"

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

/**
 * A defect in one request costs only its connection, after the replies that are already in the list. So does an
 * interruption that comes from within, as when a host's code waits on a fiber or a Queue that has ended.
 */
const closingOnDefect = (fill: Effect.Effect<void>, outcomes: Array<Outcome>): Effect.Effect<unknown> =>
  Effect.catchCause(
    fill,
    (cause) =>
      Effect.succeed(outcomes.push({ _tag: "Close", reason: `its request broke the broker: ${Cause.pretty(cause)}` }))
  )

const respond = (channel: Channel, to: ReturnAddress, replies: ReadonlyArray<Reply<unknown>>): void => {
  const responses: Array<unknown> = []
  let closeReason: string | undefined
  let throttleMs = 0
  for (const reply of replies) {
    if (reply._tag === "Send") responses.push(reply.response)
    if (reply._tag === "Close") {
      closeReason = reply.reason
      break
    }
    // Each throttle allows for all that came before it, so those of a run do not add up.
    if (reply.throttleMs !== undefined && reply.throttleMs > throttleMs) throttleMs = reply.throttleMs
  }
  const { connectionId, routedAtMs, takenAtMs } = to
  const confirm = to.scope.state._tag === "Open"
  const times = channel.timesRequests ? { takenAtMs, routedAtMs, answeredAtMs: stopwatchMs() } : undefined
  channel.send(to.processorId, { _tag: "Responses", connectionId, responses, closeReason, throttleMs, confirm, times })
}

const awaitEach = Effect.fnUntraced(
  function*(channel: Channel, outcomes: Array<Outcome>, replies: Array<Reply<unknown>>) {
    for (const outcome of outcomes) replies.push(outcome._tag === "Parked" ? yield* channel.wait(outcome) : outcome)
  }
)

const respondLater = (channel: Channel, to: ReturnAddress, outcomes: Array<Outcome>): Effect.Effect<void> => {
  const replies: Array<Reply<unknown>> = []
  return Effect.map(
    closingOnDefect(awaitEach(channel, outcomes, replies), replies),
    () => respond(channel, to, replies)
  )
}

const park = (channel: Channel, to: ReturnAddress, outcomes: Array<Outcome>): Effect.Effect<void> =>
  Effect.map(Effect.forkIn(respondLater(channel, to, outcomes), to.scope, { startImmediately: true }), (later) => {
    channel.load.parkedRuns++
    later.addObserver((exit) => {
      channel.load.parkedRuns--
      if (exit._tag === "Failure") channel.send(to.processorId, noResponses(to.connectionId))
    })
  })

const release = (channel: Channel, processorId: number, charge: Charge, backlog?: Fiber.Fiber<unknown>): void => {
  if (backlog === undefined) channel.send(processorId, { _tag: "Released", charge })
  else backlog.addObserver(() => release(channel, processorId, charge))
}

export const handlerLoop = Effect.fnUntraced(function*(channel: Channel) {
  const router = yield* Router
  const { load } = channel
  const nowMs = channel.timesRequests ? stopwatchMs : () => 0

  const routeEach = Effect.fnUntraced(function*({ client, mail, scope }: Run, outcomes: Array<Outcome>) {
    for (const request of mail.requests) {
      const outcome = yield* router.route(request, client, scope)
      outcomes.push(outcome)
      if (outcome._tag === "Close") break
    }
  })

  const handle = (run: Run): Effect.Effect<void> => {
    const { mail: { charge, connectionId, credits }, processorId, scope } = run
    const takenAtMs = nowMs()
    load.busyHandlers++
    channel.send(processorId, { _tag: "Taken", credits })

    const outcomes: Array<Outcome> = []
    return Effect.flatMap(closingOnDefect(routeEach(run, outcomes), outcomes), () => {
      if (charge !== undefined) release(channel, processorId, charge, backlogs.get(scope))
      const to: ReturnAddress = { processorId, connectionId, scope, takenAtMs, routedAtMs: nowMs() }
      load.busyHandlers--
      load.busyMsTotal += to.routedAtMs - takenAtMs
      if (!outcomes.every(isReply)) return park(channel, to, outcomes)
      respond(channel, to, outcomes)
      return Effect.void
    })
  }

  const handleNext = Effect.flatMap(Queue.take(channel.requestQueue), handle)
  while (true) yield* handleNext
})
