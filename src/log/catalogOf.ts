/** The Catalog service over a state and a way to store changes. Commits take turns, and show only once stored. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { randomBytes } from "node:crypto"
import { Catalog } from "../services/Catalog.ts"
import type { CatalogState } from "./state/CatalogState.ts"

/** Sixteen bytes in Kafka's spelling, which never starts with a dash. */
export const newClusterId: Effect.Effect<string> = Effect.sync(() =>
  randomBytes(16).toString("base64url").replace(/^-/, "A")
)

export const catalogOf = (
  clusterId: string,
  state: CatalogState,
  store: Catalog["Service"]["commit"]
): Catalog["Service"] => {
  const turn = Semaphore.makeUnsafe(1)
  return Catalog.of({
    clusterId,
    topics: state.topics,
    overrides: state.overrides,
    get producerIdsReserved() {
      return state.producerIdsReserved
    },
    onChange: state.changes.onChange,
    commit: (changes) =>
      turn.withPermit(
        Effect.suspend(() => store(changes)).pipe(
          Effect.map(() => changes.forEach((change) => state.apply(change))),
          Effect.uninterruptible
        )
      )
  })
}
