/** A request may name a thing many times. Answering each mention would let a small request buy a huge response. */

/** Gathers the mentions of each thing, in the order of their first appearance. */
export const mentionsBy = <A, Key>(items: ReadonlyArray<A>, keyOf: (item: A) => Key): Map<Key, Array<A>> => {
  const mentions = new Map<Key, Array<A>>()
  for (const item of items) {
    const earlier = mentions.get(keyOf(item))
    if (earlier === undefined) mentions.set(keyOf(item), [item])
    else earlier.push(item)
  }
  return mentions
}

/** Each topic once, with each of its partitions once. */
export const distinctPartitions = <A>(
  items: ReadonlyArray<A>,
  nameOf: (item: A) => string,
  indexesOf: (item: A) => ReadonlyArray<number>
): ReadonlyArray<{ readonly name: string; readonly indexes: ReadonlyArray<number> }> =>
  Array.from(mentionsBy(items, nameOf), ([name, mentions]) => ({
    name,
    indexes: [...new Set(mentions.flatMap(indexesOf))]
  }))

/** For the APIs in which Kafka refuses every mention of something that one request names twice. */
export const repeatsAmong = <Key>(keys: ReadonlyArray<Key>): (key: Key) => boolean => {
  const mentions = mentionsBy(keys, (key) => key)
  return (key) => (mentions.get(key)?.length ?? 0) > 1
}
