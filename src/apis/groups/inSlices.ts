/**
 * A request about very many of one group's offsets is put to the coordinator as several. Each offset has an outcome of its
 * own anyway, and the other groups of its shard are served in between.
 */
import * as Effect from "effect/Effect"
import type { Steps } from "../../core/Steps.ts"
import { inTurns, spend } from "../../fibers/turns.ts"

/** A topic counts as one more. */
export const SLICE_OFFSETS_MAX = 2000
const OFFSET_COST = 2

interface Topic {
  readonly partitions: ReadonlyArray<unknown>
}

export const isWide = (topics: ReadonlyArray<Topic>): boolean => {
  let width = topics.length
  for (const { partitions } of topics) width += partitions.length
  return width > SLICE_OFFSETS_MAX
}

interface Slice<T> {
  readonly topics: Array<T>
  /** Its first topic is the rest of the last one of the slice before. */
  readonly isContinued: boolean
}

function* slicing<T extends Topic>(topics: ReadonlyArray<T>): Steps<Array<Slice<T>>> {
  const slices: Array<Slice<T>> = []
  let room = 0
  for (const topic of topics) {
    let from = 0
    do {
      if (room < 2) {
        slices.push({ topics: [], isContinued: from > 0 })
        room = SLICE_OFFSETS_MAX
      }
      const partitions = topic.partitions.slice(from, from + room - 1)
      slices.at(-1)!.topics.push({ ...topic, partitions })
      room -= 1 + partitions.length
      from += partitions.length
      yield 1
    } while (from < topic.partitions.length)
  }
  return slices
}

/** `ask` answers each topic that it is given, in order. */
export const inSlices = Effect.fnUntraced(function*<T extends Topic, Answered extends Topic, E>(
  topics: ReadonlyArray<T>,
  ask: (slice: ReadonlyArray<T>) => Effect.Effect<ReadonlyArray<Answered>, E>
): Effect.fn.Return<ReadonlyArray<Answered>, E> {
  if (!isWide(topics)) return yield* ask(topics)
  const answered: Array<Answered & { readonly partitions: Array<unknown> }> = []
  for (const slice of yield* inTurns(slicing(topics))) {
    yield* spend(OFFSET_COST * SLICE_OFFSETS_MAX)
    for (const [at, topic] of (yield* ask(slice.topics)).entries()) {
      if (at === 0 && slice.isContinued) answered.at(-1)!.partitions.push(...topic.partitions)
      else answered.push({ ...topic, partitions: [...topic.partitions] })
    }
  }
  return answered
})
