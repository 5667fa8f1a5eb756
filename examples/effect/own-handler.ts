/** A Handler from nothing: one fiber that routes each run in turn, and leaves what must wait to a fiber of the run's. */
import { Cause, Effect, Exit, Layer, Queue } from "effect"
import { Handler, type Parked, type Reply, Router, type Run, type ToProcessor } from "effect-broker/effect"

const QUEUED_RUNS_MAX = 100

type Outcome = Reply<unknown> | Parked<Reply<unknown>>

const closing = (cause: Cause.Cause<unknown>): Reply<never> => ({ _tag: "Close", reason: Cause.pretty(cause) })

const responsesOf = (connectionId: number, replies: ReadonlyArray<Reply<unknown>>): ToProcessor => {
  const close = replies.find((reply) => reply._tag === "Close")
  const before = close === undefined ? replies : replies.slice(0, replies.indexOf(close))
  return {
    _tag: "Responses",
    connectionId,
    responses: before.flatMap((reply) => reply._tag === "Send" ? [reply.response] : []),
    closeReason: close?.reason,
    throttleMs: Math.max(0, ...before.map((reply) => reply._tag === "Close" ? 0 : reply.throttleMs ?? 0)),
    // The Processor then closes the run's Scope, once it has written the responses.
    confirm: true,
    times: undefined
  }
}

export const OwnHandler: Layer.Layer<Handler, never, Router> = Layer.effect(
  Handler,
  Effect.gen(function*() {
    const router = yield* Router
    const requestQueue = yield* Queue.bounded<Run>(QUEUED_RUNS_MAX)
    const responseQueues = new Map<number, Queue.Queue<ToProcessor>>()
    const waiting = new Set<Parked<unknown>>()
    const load = { busyHandlers: 0, parkedRuns: 0 }
    let nextProcessorId = 0
    let isHurried = false

    const send = (processorId: number, mail: ToProcessor): void => {
      const responseQueue = responseQueues.get(processorId)
      if (responseQueue !== undefined) Queue.offerUnsafe(responseQueue, mail)
    }

    const replyOf = (outcome: Outcome): Effect.Effect<Reply<unknown>> => {
      if (outcome._tag !== "Parked") return Effect.succeed(outcome)
      waiting.add(outcome)
      if (isHurried) outcome.hurry?.()
      return Effect.ensuring(outcome.answer, Effect.sync(() => waiting.delete(outcome)))
    }

    const handle = Effect.fnUntraced(function*({ client, mail, processorId, scope }: Run) {
      const { charge, connectionId, credits } = mail
      send(processorId, { _tag: "Taken", credits })

      load.busyHandlers++
      const outcomes: Array<Outcome> = []
      for (const request of mail.requests) {
        const routed = yield* Effect.exit(Effect.suspend(() => router.route(request, client, scope)))
        outcomes.push(Exit.isSuccess(routed) ? routed.value : closing(routed.cause))
        if (outcomes.at(-1)?._tag === "Close") break
      }
      load.busyHandlers--
      if (charge !== undefined) send(processorId, { _tag: "Released", charge })

      load.parkedRuns++
      const answering = yield* Effect.forkIn(Effect.forEach(outcomes, replyOf), scope, { startImmediately: true })
      // Every run is answered, even one that is interrupted since its connection has gone.
      answering.addObserver((exit) => {
        load.parkedRuns--
        send(processorId, responsesOf(connectionId, Exit.isSuccess(exit) ? exit.value : [closing(exit.cause)]))
      })
    })
    yield* Queue.take(requestQueue).pipe(Effect.flatMap(handle), Effect.forever, Effect.forkScoped)

    return Handler.of({
      register: Effect.acquireRelease(
        Effect.map(Queue.unbounded<ToProcessor>(), (responseQueue) => {
          responseQueues.set(nextProcessorId, responseQueue)
          return { processorId: nextProcessorId++, responseQueue }
        }),
        ({ processorId }) => Effect.sync(() => responseQueues.delete(processorId))
      ),
      submit: (run) => Effect.asVoid(Queue.offer(requestQueue, run)),
      hurry: Effect.sync(() => {
        isHurried = true
        for (const parked of waiting) parked.hurry?.()
      }),
      stats: Effect.map(Queue.size(requestQueue), (depth) => ({
        ...load,
        requestQueue: { depth, capacity: QUEUED_RUNS_MAX },
        handlers: 1,
        busyMsTotal: 0
      }))
    })
  })
)
