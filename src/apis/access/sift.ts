import type { Steps } from "../../core/Steps.ts"

export interface Sifted<A> {
  readonly allowed: ReadonlyArray<A>
  readonly denied: ReadonlyArray<A>
}

export function* sifting<A>(items: Iterable<A>, isAllowed: (item: A) => boolean, cost: number): Steps<Sifted<A>> {
  const sifted = { allowed: [] as Array<A>, denied: [] as Array<A> }
  for (const item of items) {
    sifted[isAllowed(item) ? "allowed" : "denied"].push(item)
    yield cost
  }
  return sifted
}
