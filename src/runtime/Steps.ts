/**
 * Pure work that can be put aside between any two of its steps, so that others get the thread. It yields what each
 * step cost, in units of about a microsecond. Costs are estimated rather than timed, so that a seeded run repeats.
 */
export type Steps<A> = Generator<number, A, undefined>

type Progress<A> =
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

/** Effect's `chunksOf` copies all that is left for each chunk. */
export const inChunks = <A>(items: ReadonlyArray<A>, size: number): Array<Array<A>> =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size))

export function* filtering<A>(items: Iterable<A>, isKept: (item: A) => boolean, cost: number = 1): Steps<Array<A>> {
  const kept: Array<A> = []
  for (const item of items) {
    if (isKept(item)) kept.push(item)
    yield cost
  }
  return kept
}

const SORTED_AT_ONCE_MAX = 8192

/** In the order of `Array.prototype.sort`. */
export function* sorting(texts: ReadonlyArray<string>): Steps<Array<string>> {
  if (texts.length <= SORTED_AT_ONCE_MAX) {
    yield texts.length / 2
    return texts.toSorted()
  }
  const left = yield* sorting(texts.slice(0, texts.length >> 1))
  const right = yield* sorting(texts.slice(left.length))
  yield texts.length / 10
  // The built-in sort finds the two runs, and only merges them.
  return left.concat(right).sort()
}
