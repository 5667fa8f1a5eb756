/** Work that runs for a connection while it is muted: one fiber at a time for each, which ends with it. */
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"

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
