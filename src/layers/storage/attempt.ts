/** The edge between storage's byte loops, which are plain functions that throw, and its Effects. */
import * as Effect from "effect/Effect"
import { StorageError } from "../../services/log/StorageError.ts"

/** A thrown StorageError is a failure. Anything else is a broken invariant. */
export const fromThrown = (thrown: unknown): Effect.Effect<never, StorageError> =>
  thrown instanceof StorageError ? Effect.fail(thrown) : Effect.die(thrown)

export const attempt = <A>(work: () => A): Effect.Effect<A, StorageError> =>
  Effect.suspend(() => {
    try {
      return Effect.succeed(work())
    } catch (thrown) {
      return fromThrown(thrown)
    }
  })
