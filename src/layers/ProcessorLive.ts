/**
 * The second stage: a pool of Processors, on workers if it may have them. It deals connections out in turn, and drains
 * when its Scope closes.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import { keepFilled, type Seat } from "../fibers/processorLink.ts"
import { processorLoop } from "../fibers/processorLoop.ts"
import { onThisThread, onWorker, type Port } from "../network/launch.ts"
import { makeCloseLog } from "../network/reports.ts"
import { makeTallyRows } from "../network/state/Tally.ts"
import type { PoolOptions, ProcessorLimits } from "../schema/network/Limits.ts"
import type { Protocol, ProtocolModule } from "../schema/network/Protocol.ts"
import type { ProcessorStats } from "../schema/network/Stats.ts"
import { Handler } from "../services/Handler.ts"
import { type Admitted, Processor } from "../services/Processor.ts"
import { Supervision } from "../services/Supervision.ts"
import { Transport } from "../services/Transport.ts"

export const NEW_CONNECTIONS_MAX = 20
/** A broker that asks for no threads needs no native code to start, so it looks for what is missing only later. */
const SHORTFALL_DELAY_MS = 1000

const shareOf = (options: PoolOptions, size: number): ProcessorLimits => ({
  credits: Math.max(1, Math.floor(options.queuedRequestsMax / size)),
  requestBudgetBytes: options.requestBudgetBytes,
  responseBudgetBytes: options.responseBudgetBytes,
  frameBytesMax: options.frameBytesMax,
  idleMs: options.idleMs,
  handshakesMs: options.handshakesMs,
  timesRequests: options.timesRequests
})

const turnAway = ({ incoming, release }: Admitted): Effect.Effect<void> =>
  Effect.andThen(Effect.sync(() => incoming.close()), release)

const openSeat = Effect.fnUntraced(function*(pool: Omit<Seat, "inquiries" | "newConnections" | "onReady">) {
  const { supervise } = yield* Supervision
  const newConnections = yield* Effect.acquireRelease(
    Queue.bounded<Admitted>(NEW_CONNECTIONS_MAX),
    (queue) => Effect.flatMap(Queue.clear(queue), Effect.forEach(turnAway))
  )
  const inquiries = yield* Queue.bounded<Deferred.Deferred<ProcessorStats>>(1)
  const ready = yield* Deferred.make<void>()
  const drained = yield* Deferred.make<void>()

  yield* supervise(
    "Processor",
    keepFilled({ ...pool, newConnections, inquiries, onReady: Deferred.succeed(ready, undefined) }).pipe(
      Effect.onError((cause) => Deferred.failCause(ready, cause)),
      Effect.ensuring(Deferred.succeed(drained, undefined))
    )
  )
  const stats = Effect.flatMap(
    Deferred.make<ProcessorStats>(),
    (inquiry) => Effect.andThen(Queue.offer(inquiries, inquiry), Deferred.await(inquiry))
  )
  return { newConnections, stats, ready: Deferred.await(ready), drained: Deferred.await(drained) }
})

const make = Effect.fnUntraced(function*(protocol: ProtocolModule, options: PoolOptions) {
  const handler = yield* Handler
  const transport = yield* Transport
  const warn = yield* makeCloseLog
  const stopping = yield* Latch.make()

  const workers = options.workers > 0 && transport.canDetach() ? options.workers : 0
  const tellShortfall = Effect.suspend(() => {
    const shortfall = transport.shortfall()
    return shortfall === undefined ? Effect.void : Effect.logWarning(shortfall)
  })
  yield* options.workers > 0 ? tellShortfall : Effect.forkScoped(Effect.delay(tellShortfall, SHORTFALL_DELAY_MS))
  const size = Math.max(1, workers)
  const limits = shareOf(options, size)
  const runHere = (port: Port, made: Protocol) =>
    Effect.provideService(processorLoop(port, made, limits), Transport, transport)
  const launch = workers > 0 ? onWorker(protocol, limits) : onThisThread(protocol, runHere)
  const seats = yield* Effect.forEach(
    makeTallyRows(size),
    (tallyRow) => openSeat({ launch, tallyRow, warn, consult: protocol.consult, stopping: stopping.await })
  )
  yield* Effect.forEach(seats, (seat) => seat.ready)

  yield* Effect.addFinalizer(() =>
    stopping.open.pipe(
      Effect.andThen(handler.hurry),
      Effect.andThen(Effect.forEach(seats, (seat) => seat.drained)),
      Effect.timeoutOption(options.drainMs)
    )
  )

  let turn = 0
  const assign = (connection: Admitted): Effect.Effect<void> =>
    Effect.suspend(() => {
      // A full queue is skipped. If all are full, the Acceptor waits at the one whose turn it was.
      for (let tries = 0; tries < size; tries++) {
        if (Queue.offerUnsafe(seats[turn++ % size].newConnections, connection)) return Effect.void
      }
      return Effect.asVoid(Queue.offer(seats[turn++ % size].newConnections, connection))
    })
  return Processor.of({ assign, stats: Effect.forEach(seats, (seat) => seat.stats, { concurrency: size }) })
})

export const ProcessorLive = (
  protocol: ProtocolModule,
  options: PoolOptions
): Layer.Layer<Processor, never, Handler | Transport | Supervision> => Layer.effect(Processor, make(protocol, options))
