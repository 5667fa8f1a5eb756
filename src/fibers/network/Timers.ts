/** Timers that each have a length of their own, and so a fiber of their own. */
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"

export interface Timers<A> {
  /** Replaces any timer that `item` has. */
  start(item: A, afterMs: number): void
  cancel(item: A): void
  /** Dies if `onExpiry` does. */
  readonly loop: Effect.Effect<void>
}

export const makeTimers = Effect.fnUntraced(function*<A extends { readonly id: number }>(
  onExpiry: (item: A) => void
): Effect.fn.Return<Timers<A>, never, Scope.Scope> {
  const sleepers = yield* FiberMap.make<number, void, never>()
  const run = yield* FiberMap.runtime(sleepers)()
  return {
    start: (item, afterMs) => void run(item.id, Effect.map(Effect.sleep(afterMs), () => onExpiry(item))),
    cancel: (item) => {
      if (FiberMap.hasUnsafe(sleepers, item.id)) run(item.id, Effect.void)
    },
    loop: FiberMap.join(sleepers)
  }
})
