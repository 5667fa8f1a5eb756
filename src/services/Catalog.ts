/** What the broker knows beside its records. Reads are from memory, and show only what is committed. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { isTagged } from "effect/Predicate"
import type { OnChange } from "../runtime/changes.ts"
import type { CatalogChange, Overrides, Topic } from "../schema/CatalogChange.ts"
import type { StorageError } from "./StorageError.ts"

export class Catalog extends Context.Service<Catalog, {
  readonly clusterId: string
  /** By id. */
  readonly topics: ReadonlyMap<string, Topic>
  /** By resource. */
  readonly overrides: ReadonlyMap<string, Overrides>
  readonly producerIdsReserved: number
  /**
   * Stores all of the changes or none, and returns once they would survive a power cut. Call it in the same step as the
   * reads that decided it: in a cluster it fails with "Stale" if another commit has touched the same things since.
   */
  readonly commit: (changes: ReadonlyArray<CatalogChange>) => Effect.Effect<void, StorageError>
  /** Calls `listener` as soon as each change has taken effect, whichever broker made it. It need not heed the signal. */
  readonly onChange: OnChange<CatalogChange>
}>()("effect-broker/Catalog") {}

/** Each is lost only to another broker's success. */
const STALE_RETRIES_MAX = 10

/** Decides and commits a change of the Catalog again, for as long as another broker has come between the two. */
export const whileStale = <A, E>(change: Effect.Effect<A, E | StorageError>): Effect.Effect<A, E | StorageError> =>
  Effect.retry(change, {
    times: STALE_RETRIES_MAX,
    while: (error) => isTagged(error, "StorageError") && (error as StorageError).reason === "Stale"
  })
