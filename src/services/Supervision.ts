/** A forked fiber that dies says nothing, so every long-running loop is forked here, where its death is noticed. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export class Supervision extends Context.Service<Supervision, {
  /** Runs `loop` until it ends or the Scope closes. If it fails, the broker is broken and `failure` completes. */
  readonly supervise: <E, R>(
    name: string,
    loop: Effect.Effect<unknown, E, R>
  ) => Effect.Effect<void, never, R | Scope.Scope>
  /** Waits for the first loop to fail. */
  readonly failure: Effect.Effect<Cause.Cause<unknown>>
}>()("effect-broker/Supervision") {}
