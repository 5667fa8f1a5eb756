import * as Effect from "effect/Effect"
import { isTagged } from "effect/Predicate"
import { type Parked, parked } from "../services/network/Router.ts"

/** Parks work from its start, where even its first step may wait on the network. What it then parks can still be hurried. */
export const parkWhole = <A>(work: Effect.Effect<A | Parked<A>>): Parked<A> => {
  let isHurried = false
  let later: Parked<A> | undefined
  const answer = Effect.flatMap(work, (outcome) => {
    if (!isTagged(outcome, "Parked")) return Effect.succeed(outcome)
    later = outcome as Parked<A>
    if (isHurried) later.hurry?.()
    return later.answer
  })
  return parked(answer, () => {
    isHurried = true
    later?.hurry?.()
  })
}
