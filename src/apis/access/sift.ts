export interface Sifted<A> {
  readonly allowed: ReadonlyArray<A>
  readonly denied: ReadonlyArray<A>
}

export const sift = <A>(items: ReadonlyArray<A>, isAllowed: (item: A) => boolean): Sifted<A> => {
  const sifted = { allowed: [] as Array<A>, denied: [] as Array<A> }
  for (const item of items) sifted[isAllowed(item) ? "allowed" : "denied"].push(item)
  return sifted
}
