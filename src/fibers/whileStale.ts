import * as Effect from "effect/Effect"
import { isTagged } from "effect/Predicate"
import type { StorageError } from "../services/log/StorageError.ts"

/** Each is lost only to another broker's success. */
const STALE_RETRIES_MAX = 10

/** Decides and commits a change of the Catalog again, for as long as another broker has come between the two. */
export const whileStale = <A, E>(change: Effect.Effect<A, E | StorageError>): Effect.Effect<A, E | StorageError> =>
  Effect.retry(change, {
    times: STALE_RETRIES_MAX,
    while: (error) => isTagged(error, "StorageError") && (error as StorageError).reason === "Stale"
  })
