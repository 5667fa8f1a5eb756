/**
 * The first stage. It opens the listeners, and runs for each an `acceptLoop` that hands its connections to Processors.
 */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import { acceptLoop, makeConnectionQuota } from "../fibers/acceptLoop.ts"
import { makeCloseLog, statsOf } from "../network/reports.ts"
import { AddressCounts } from "../network/state/admission.ts"
import type { AcceptorOptions, ListenerOptions } from "../schema/network/Limits.ts"
import { Acceptor } from "../services/Acceptor.ts"
import type { Processor } from "../services/Processor.ts"
import { Supervision } from "../services/Supervision.ts"
import { type Incoming, type ListenError, Transport } from "../services/Transport.ts"

/** Node cannot stop accepting, so where Kafka leaves clients in the backlog, they wait here, unread. */
export const WAITING_LINE_MAX = 4096

const make = Effect.fnUntraced(function*(options: AcceptorOptions) {
  const transport = yield* Transport
  const { supervise } = yield* Supervision
  const warn = yield* makeCloseLog
  const run = yield* FiberSet.makeRuntime()

  const overrides = new Map<string, number>()
  for (const [host, limit] of Object.entries(options.maxConnectionsOverrides)) {
    for (const address of yield* transport.resolve(host)) overrides.set(address, limit)
  }
  const addressCounts = new AddressCounts(options.maxConnectionsPerAddress, overrides)
  const brokerQuota = makeConnectionQuota(options)

  const open = Effect.fnUntraced(function*(listener: ListenerOptions) {
    const waitingLine = yield* Effect.acquireRelease(
      Queue.dropping<Incoming>(WAITING_LINE_MAX),
      (line) => Effect.map(Queue.clear(line), (waiting) => waiting.forEach((incoming) => incoming.close()))
    )
    yield* supervise(
      "Acceptor",
      acceptLoop(waitingLine, [makeConnectionQuota(listener), brokerQuota], addressCounts, warn)
    )
    let acceptedTotal = 0
    const port = yield* transport.listen(listener, options, (incoming) => {
      acceptedTotal++
      if (Queue.offerUnsafe(waitingLine, incoming)) return
      incoming.close()
      run(warn(`Closed a new connection: ${WAITING_LINE_MAX} are already waiting on ${listener.name}`))
    })
    return {
      address: { listener: listener.name, host: listener.host, port },
      stats: Effect.sync(() => ({ listener: listener.name, acceptedTotal, waitingLine: statsOf(waitingLine) }))
    }
  })
  const opened = yield* Effect.forEach(options.listeners, open)
  return Acceptor.of({
    addresses: opened.map(({ address }) => address),
    stats: Effect.forEach(opened, ({ stats }) => stats)
  })
})

export const AcceptorLive = (
  options: AcceptorOptions
): Layer.Layer<Acceptor, ListenError, Processor | Transport | Supervision> => Layer.effect(Acceptor, make(options))
