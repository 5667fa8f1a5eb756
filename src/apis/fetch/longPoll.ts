/** The wait of a Fetch that has too little to send. It looks again only at the partitions that change. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { byteLengthOf } from "../../schema/Slice.ts"
import { isRefusal } from "../findPartition.ts"
import type { Interest, Wanted } from "./Interest.ts"
import { type Pass, readPartitions, type Resolve } from "./readPartitions.ts"

export interface LongPoll {
  /** Ends when `minBytes` are there, a partition fails, or `hurry` is called. */
  readonly wait: Effect.Effect<void>
  readonly hurry: () => void
  /** Whether any partition has changed since the first pass. */
  readonly sawChange: () => boolean
}

export const makeLongPoll = Effect.fnUntraced(
  function*(interest: Interest, first: Pass, resolve: Resolve, minBytes: number) {
    // A Queue wakes its taker a turn later, so a run of appends wakes it once, and never from inside an append.
    const bell = yield* Queue.dropping<void>(1)
    const changed = new Set<Wanted>()
    const bytesOf = new Map<Wanted, number>()
    let bytes = 0
    let isHurried = false
    let sawChange = false

    const onChange = (wanted: Wanted): void => {
      sawChange = true
      changed.add(wanted)
      Queue.offerUnsafe(bell, undefined)
    }

    /** Counts what a pass found, and watches for more. A change since the pass counts as one just now. */
    const note = ({ results }: Pass): void => {
      for (const result of results) {
        if ("errorCode" in result) continue
        const found = byteLengthOf(result.slices)
        if (found > 0) {
          bytes += found - (bytesOf.get(result.wanted) ?? 0)
          bytesOf.set(result.wanted, found)
        }
        interest.watch(result.wanted, result.partition)
        if (result.log.highWatermark > result.highWatermark || result.partition.topic.isDeleted) onChange(result.wanted)
      }
    }

    const hasRecords = (wanted: Wanted): boolean => {
      const partition = resolve(wanted)
      return !isRefusal(partition) && (partition.openedLog?.highWatermark ?? 0) > wanted.fetchOffset
    }

    const wait = Effect.gen(function*() {
      interest.onChange = onChange
      note(first)
      // A partition of a session may have become due while the first pass was reading others.
      if (interest.due.size > first.results.length) interest.due.forEach(onChange)
      while (bytes < minBytes) {
        yield* Queue.take(bell)
        if (isHurried) return
        const partitions = [...changed]
        changed.clear()
        // Most consumers wait for a single byte, and nothing need be read to know that it is there.
        if (minBytes === 1 && partitions.some(hasRecords)) return
        const pass = yield* Effect.scoped(readPartitions(partitions, resolve, Infinity))
        if (pass.results.some((result) => "errorCode" in result)) return
        note(pass)
      }
    }).pipe(Effect.ensuring(Effect.sync(() => {
      // The session's next fetch may have come on another connection, and be waiting already.
      if (interest.onChange === onChange) interest.onChange = undefined
    })))

    const hurry = (): void => {
      isHurried = true
      Queue.offerUnsafe(bell, undefined)
    }
    return { wait, hurry, sawChange: () => sawChange } satisfies LongPoll
  }
)
