/** A request may name a thing many times. Answering each mention would let a small request buy a huge response. */
import { atOnce, mapping, type Steps } from "../runtime/Steps.ts"

/** Gathers the mentions of each thing, in the order of their first appearance. */
export function* gathering<A, Key>(items: Iterable<A>, keyOf: (item: A) => Key): Steps<Map<Key, Array<A>>> {
  const mentions = new Map<Key, Array<A>>()
  for (const item of items) {
    const key = keyOf(item)
    const earlier = mentions.get(key)
    if (earlier === undefined) mentions.set(key, [item])
    else earlier.push(item)
    yield 1
  }
  return mentions
}

export const mentionsBy = <A, Key>(items: ReadonlyArray<A>, keyOf: (item: A) => Key): Map<Key, Array<A>> =>
  atOnce(gathering(items, keyOf))

/** Each topic once, with each of its partitions once. */
export function* distinctPartitions<A>(
  items: ReadonlyArray<A>,
  nameOf: (item: A) => string,
  indexesOf: (item: A) => ReadonlyArray<number>
): Steps<ReadonlyArray<{ readonly name: string; readonly indexes: ReadonlyArray<number> }>> {
  return yield* mapping(
    yield* gathering(items, nameOf),
    ([name, mentions]) => ({ name, indexes: [...new Set(mentions.flatMap(indexesOf))] }),
    ({ indexes }) => 2 + indexes.length
  )
}

/** For the APIs in which Kafka refuses every mention of something that one request names twice. */
export function* repeatsAmong<A>(items: ReadonlyArray<A>, keyOf: (item: A) => unknown): Steps<(item: A) => boolean> {
  const mentions = yield* gathering(items, keyOf)
  return (item) => (mentions.get(keyOf(item))?.length ?? 0) > 1
}
