/** Keeps the View's roster through the loss of a lease, and finds out whether the others lost theirs too. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Supervision } from "../../services/Supervision.ts"
import type { View } from "./View.ts"

const CHECKS_PER_LEASE = 12

/** It follows the first lease. */
export const keepRoster = Effect.fnUntraced(function*(
  view: View,
  leaseMs: number,
  isListedByOthers: Effect.Effect<boolean>
): Effect.fn.Return<void, never, Supervision | Scope.Scope> {
  const { supervise } = yield* Supervision
  const { layout, roster } = view
  view.listeners.push(() => {
    if (view.lastLease === undefined) roster.hold(layout.members, view.nowMs)
    else roster.release(view.nowMs + leaseMs)
  })

  const checkLoop = Effect.gen(function*() {
    while (true) {
      view.isLeftBehind = view.lease === undefined && !(yield* isListedByOthers)
      yield* Effect.sleep(leaseMs / CHECKS_PER_LEASE)
    }
  })

  yield* Effect.addFinalizer(() => Effect.sync(() => void (view.isLeftBehind = true)))
  yield* supervise("roster", checkLoop)
})
