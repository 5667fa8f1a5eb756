/**
 * The third stage. It makes the requestQueue, the Handlers that take from it, and a responseQueue for each Processor.
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import { type Channel, handlerLoop } from "../fibers/handlerLoop.ts"
import { statsOf } from "../network/reports.ts"
import type { HandlerOptions } from "../schema/network/Limits.ts"
import { GATHERED_BYTES_MAX, type ToProcessor } from "../schema/network/Mail.ts"
import { Handler, type Registration, type Run } from "../services/Handler.ts"
import type { Parked, Router } from "../services/Router.ts"
import { Supervision } from "../services/Supervision.ts"

/** Responses leave at the end of a turn, or once this much has gathered: then the Processor writes while Handlers work on. */
const GATHERED_MAX = { mails: 16, requestBytes: GATHERED_BYTES_MAX }

const make = Effect.fnUntraced(function*(options: HandlerOptions) {
  const { supervise } = yield* Supervision
  const requestQueue = yield* Effect.acquireRelease(Queue.bounded<Run>(options.queuedRequestsMax), Queue.shutdown)
  const responseQueues = new Map<number, Queue.Queue<ToProcessor>>()
  const waiting = new Set<Parked<unknown>>()
  let nextProcessorId = 0
  let releasedBytes = 0
  let isHurried = false

  const channel: Channel = {
    requestQueue,
    timesRequests: options.timesRequests ?? false,
    load: { busyHandlers: 0, parkedRuns: 0, busyMsTotal: 0 },
    send: (processorId, mail) => {
      const responseQueue = responseQueues.get(processorId)
      if (responseQueue === undefined) return
      Queue.offerUnsafe(responseQueue, mail)
      if (mail._tag === "Released") releasedBytes += mail.charge.bytes
      if (mail._tag !== "Responses") return
      if (Queue.sizeUnsafe(responseQueue) < GATHERED_MAX.mails && releasedBytes < GATHERED_MAX.requestBytes) return
      releasedBytes = 0
      Queue.flushUnsafe(responseQueue)
    },
    wait: (parked) => {
      if (parked.hurry === undefined) return parked.answer
      return Effect.suspend(() => {
        waiting.add(parked)
        if (isHurried) parked.hurry?.()
        return parked.answer
      }).pipe(Effect.ensuring(Effect.sync(() => waiting.delete(parked))))
    }
  }
  for (let index = 0; index < options.handlers; index++) yield* supervise("Handler", handlerLoop(channel))

  const register = Effect.acquireRelease(
    Effect.map(Queue.unbounded<ToProcessor>(), (responseQueue): Registration => {
      responseQueues.set(nextProcessorId, responseQueue)
      return { processorId: nextProcessorId++, responseQueue }
    }),
    ({ processorId }) => Effect.sync(() => responseQueues.delete(processorId))
  )

  return Handler.of({
    register,
    submit: (run) => Effect.asVoid(Queue.offer(requestQueue, run)),
    stats: Effect.sync(() => ({ requestQueue: statsOf(requestQueue), handlers: options.handlers, ...channel.load })),
    hurry: Effect.sync(() => {
      isHurried = true
      for (const parked of waiting) parked.hurry?.()
    })
  })
})

export const HandlerLive = (options: HandlerOptions): Layer.Layer<Handler, never, Router | Supervision> =>
  Layer.effect(Handler, make(options))
