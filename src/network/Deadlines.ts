/** Many timers of one length, kept by one fiber that sleeps until the earliest. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { RecencyMap } from "../runtime/RecencyMap.ts"
import { monotonicMs } from "../runtime/time.ts"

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
