/**
 * Pure work that can be put aside between any two of its steps, so that others get the thread. It yields what each
 * step cost, in units of about a microsecond. Costs are estimated rather than timed, so that a seeded run repeats.
 */
export type Steps<A> = Generator<number, A, undefined>

export type Progress<A> =
  { readonly cost: number } &
  ({ readonly isDone: false } | {
    readonly isDone: true
    readonly value: A
  })

/** Runs the work until it ends, or has cost this much. */
export const runFor = <A>(steps: Steps<A>, costMax: number): Progress<A> => {
  let cost = 0
  while (cost < costMax) {
    const next = steps.next()
    if (next.done) return { cost, isDone: true, value: next.value }
    cost += next.value
  }
  return { cost, isDone: false }
}

/** For a caller whose input is known to be small. */
export const atOnce = <A>(steps: Steps<A>): A => {
  while (true) {
    const next = steps.next()
    if (next.done) return next.value
  }
}

export function* mapping<A, B>(
  items: Iterable<A>,
  change: (item: A) => B,
  cost: number | ((changed: B) => number) = 1
): Steps<Array<B>> {
  const changed: Array<B> = []
  for (const item of items) {
    const each = change(item)
    changed.push(each)
    yield typeof cost === "number" ? cost : cost(each)
  }
  return changed
}

export function* filtering<A>(items: Iterable<A>, isKept: (item: A) => boolean, cost: number = 1): Steps<Array<A>> {
  const kept: Array<A> = []
  for (const item of items) {
    if (isKept(item)) kept.push(item)
    yield cost
  }
  return kept
}
