/**
 * What a Processor's connections wait for, other than their sockets: deadlines, and tasks such as a throttle or a step
 * of SASL. A connection has no fiber of its own, so these keep the fibers for all of them.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { RecencyMap } from "../runtime/RecencyMap.ts"
import { monotonicMs } from "../runtime/time.ts"

/** Many timers of one length, kept by one fiber that sleeps until the earliest. */
export interface Deadlines<A> {
  /** Starts the timer of `item`, or starts it again. */
  restart(item: A): void
  cancel(item: A): void
  readonly loop: Effect.Effect<never>
}

export const makeDeadlines = <A>(afterMs: number, onExpiry: (item: A) => void): Effect.Effect<Deadlines<A>> =>
  Clock.clockWith((clock) => {
    // Every timer has the same length, so the order of starting is the order of expiry.
    const dueMs = new RecencyMap<A, number>()
    const hasAny = Latch.makeUnsafe()

    const loop = Effect.gen(function*() {
      while (true) {
        const [earliest] = dueMs
        if (earliest === undefined) {
          hasAny.closeUnsafe()
          yield* hasAny.await
          continue
        }
        const [item, atMs] = earliest
        const leftMs = atMs - monotonicMs(clock)
        if (leftMs > 0) {
          yield* Effect.sleep(leftMs)
        } else {
          dueMs.delete(item)
          onExpiry(item)
        }
      }
    })

    return Effect.succeed({
      restart: (item: A) => {
        dueMs.set(item, monotonicMs(clock) + afterMs)
        hasAny.openUnsafe()
      },
      cancel: (item: A) => dueMs.delete(item),
      loop
    })
  })

/** Work that runs for a connection while it is muted: one fiber at a time for each, which ends with it. */
export interface Tasks {
  /** Interrupts any task that the connection has. */
  start(connectionId: number, task: Effect.Effect<void>): void
  cancel(connectionId: number): void
  /** Dies if a task does. */
  readonly loop: Effect.Effect<void>
}

export const makeTasks: Effect.Effect<Tasks, never, Scope.Scope> = Effect.gen(function*() {
  const fibers = yield* FiberMap.make<number, void, never>()
  const run = yield* FiberMap.runtime(fibers)()
  return {
    start: (connectionId, task) => void run(connectionId, task),
    cancel: (connectionId) => {
      if (FiberMap.hasUnsafe(fibers, connectionId)) run(connectionId, Effect.void)
    },
    loop: FiberMap.join(fibers)
  }
})
