/** Logs the death of any loop, and keeps the first for whoever runs the broker to act on. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Supervision } from "../services/Supervision.ts"

export const SupervisionLive: Layer.Layer<Supervision> = Layer.effect(
  Supervision,
  Effect.gen(function*() {
    const failure = yield* Deferred.make<Cause.Cause<unknown>>()
    const report = (name: string, cause: Cause.Cause<unknown>): Effect.Effect<unknown> =>
      Cause.hasInterruptsOnly(cause)
        ? Effect.void
        : Effect.andThen(Effect.logFatal(`The ${name} loop died`, cause), Deferred.succeed(failure, cause))

    return Supervision.of({
      supervise: (name, loop) =>
        loop.pipe(
          Effect.onError((cause) => report(name, cause)),
          Effect.forkScoped({ startImmediately: true }),
          Effect.asVoid
        ),
      failure: Deferred.await(failure)
    })
  })
)
