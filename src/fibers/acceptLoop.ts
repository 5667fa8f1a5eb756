/** One Acceptor. It checks the limits in Kafka's order: those of the listener and the broker wait, and an address's closes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Semaphore from "effect/Semaphore"
import { type AddressCounts, CreationRate } from "../network/state/admission.ts"
import type { Warn } from "../runtime/rationedLog.ts"
import { monotonicMs } from "../runtime/time.ts"
import type { ConnectionLimits } from "../schema/network/Limits.ts"
import { Processor } from "../services/Processor.ts"
import type { Incoming } from "../services/Transport.ts"

interface ConnectionQuota {
  readonly slots: Semaphore.Semaphore
  readonly rate: CreationRate
}

export const makeConnectionQuota = ({ maxConnections, maxCreationRate }: ConnectionLimits): ConnectionQuota => ({
  slots: Semaphore.makeUnsafe(maxConnections),
  rate: new CreationRate(maxCreationRate)
})

export const acceptLoop = Effect.fnUntraced(
  function*(
    waitingLine: Queue.Dequeue<Incoming>,
    quotas: ReadonlyArray<ConnectionQuota>,
    addresses: AddressCounts,
    warn: Warn
  ) {
    const processor = yield* Processor
    const clock = yield* Clock.Clock
    const freeSlots = Effect.forEach(quotas, (quota) => quota.slots.release(1), { discard: true })

    const admit = Effect.fnUntraced(function*(incoming: Incoming) {
      for (const quota of quotas) yield* quota.slots.take(1)
      const delayMs = Math.max(...quotas.map((quota) => quota.rate.delayMs(monotonicMs(clock))))
      if (delayMs > 0) yield* Effect.sleep(delayMs)

      const address = incoming.peer.remoteAddress
      if (addresses.tryAdd(address)) {
        const release = Effect.andThen(Effect.sync(() => addresses.remove(address)), freeSlots)
        return yield* processor.assign({ incoming, release })
      }
      incoming.close()
      yield* freeSlots
      yield* warn(`Closed a new connection from ${address}: that address is at its limit of connections`)
    }, (admitting, incoming) => Effect.onInterrupt(admitting, () => Effect.sync(() => incoming.close())))

    while (true) yield* Effect.flatMap(Queue.take(waitingLine), admit)
  }
)
