import * as Effect from "effect/Effect"
import { StorageError } from "../../services/log/StorageError.ts"

export const failed = (message: string): StorageError => new StorageError({ reason: "Failed", message })

/** Gives up on a wait, with an error that may be retried. `what` completes "... took more than". */
export const within =
  (timeoutMs: number, what: string) =>
  <A, R>(work: Effect.Effect<A, StorageError, R>): Effect.Effect<A, StorageError, R> =>
    Effect.timeoutOrElse(Effect.interruptible(work), {
      duration: timeoutMs,
      orElse: () => Effect.fail(failed(`${what} took more than ${Math.round(timeoutMs)} ms`))
    })
