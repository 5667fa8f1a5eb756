/** Reads a topic's partitions from all their leaders at once, and regroups them whenever one moves. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Semaphore from "effect/Semaphore"
import { Fetch } from "../../schema/messages/Fetch.ts"
import { Client, patiently } from "./Client.ts"
import { check, type CommandError } from "./CommandError.ts"
import { byLeader, leadersOf } from "./routes.ts"

const FETCH_BYTES_MAX = 4 * 2 ** 20
const PARTITION_BYTES_MAX = 2 ** 20
const FOLLOW_WAIT_MS = 5000

export interface Place {
  readonly partition: number
  next: number
  /** Where to stop. */
  readonly end: number
}

type Fetched = ReadonlyArray<readonly [Place, records: Uint8Array]>

/** It lasts until a leader moves, or nothing more is wanted. */
interface Round {
  readonly turn: Semaphore.Semaphore
  readonly isOver: Latch.Latch
}

/** Yields undefined if `leader` no longer leads them all. */
const fetchFrom = Effect.fnUntraced(function*(leader: number, topic: string, places: ReadonlyMap<number, Place>) {
  const leaders = yield* leadersOf(topic)
  if ([...places.keys()].some((partition) => (leaders[partition] ?? -1) !== leader)) return undefined
  const partitions = Array.from(places.values(), ({ next, partition }) => ({
    partition,
    fetchOffset: next,
    partitionMaxBytes: PARTITION_BYTES_MAX
  }))
  const request = { maxWaitMs: FOLLOW_WAIT_MS, minBytes: 1, maxBytes: FETCH_BYTES_MAX, topics: [{ topic, partitions }] }
  const answer = yield* (yield* Client).at(leader)(Fetch, 12, request)
  yield* check(`read ${topic}`, answer)
  const fetched: Array<Fetched[number]> = []
  for (const result of answer.responses.flatMap((each) => each.partitions)) {
    const place = places.get(result.partitionIndex)!
    yield* check(`read ${topic}-${place.partition} at offset ${place.next}`, result)
    if (result.records?.length) fetched.push([place, result.records])
  }
  return fetched
}, patiently)

/** `take` gets one answer at a time, and is not cut short by a move. It moves the places on, and says whether to go on. */
export const fetchAll = Effect.fnUntraced(function*<R>(
  topic: string,
  places: ReadonlyArray<Place>,
  follows: boolean,
  take: (fetched: Fetched) => Effect.Effect<boolean, CommandError, R>
): Effect.fn.Return<void, CommandError, R | Client> {
  const unread = new Set(places.filter(({ end, next }) => next < end))

  const read = Effect.fnUntraced(function*({ isOver, turn }: Round, leader: number, share: ReadonlyArray<Place>) {
    const line = new Map(share.map((place) => [place.partition, place]))
    while (line.size > 0) {
      const fetched = yield* fetchFrom(leader, topic, line)
      if (fetched === undefined) return yield* isOver.open
      // Compaction may have removed the last records that each had.
      if (fetched.length === 0 && !follows) break
      yield* turn.withPermit(Effect.gen(function*() {
        if (unread.size > 0 && !(yield* take(fetched))) unread.clear()
      }))
      if (unread.size === 0) return yield* isOver.open
      // To the back of the line, so that busy partitions cannot fill every answer.
      for (const [place] of fetched) {
        line.delete(place.partition)
        if (place.next < place.end) line.set(place.partition, place)
        else unread.delete(place)
      }
    }
    for (const place of line.values()) unread.delete(place)
  })

  while (unread.size > 0) {
    const leaders = yield* patiently(leadersOf(topic))
    const shares = byLeader([...unread].filter(({ end, next }) => next < end), ({ partition }) => leaders[partition])
    if (shares.size === 0) return
    const round = { turn: Semaphore.makeUnsafe(1), isOver: Latch.makeUnsafe() }
    yield* Effect.raceFirst(
      Effect.forEach(shares, ([leader, share]) => read(round, leader, share), { concurrency: "unbounded" }),
      // It keeps the turn, so no reader is stopped in the middle of one.
      Effect.andThen(round.isOver.await, round.turn.take(1))
    )
  }
})
