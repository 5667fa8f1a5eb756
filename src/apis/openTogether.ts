/** Opens the logs that a request needs, a few in each turn. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { spend } from "../fibers/turns.ts"
import type { Refusal } from "../schema/wire/Refusal.ts"
import type { Partition } from "../services/log/Topics.ts"
import { isRefusal } from "./findPartition.ts"

/**
 * In a cluster, replays that are under way together share their statements, their downloads and their timeouts. On a
 * disk they would only stand before other clients' own.
 */
const OPENED_AT_ONCE_MAX = { alone: 8, shared: 256 }

export const OPEN_COST = 200

const openEach = Effect.fnUntraced(function*(partitions: ReadonlySet<Partition>, atOnceMax: number) {
  const slots = Semaphore.makeUnsafe(atOnceMax)
  for (const partition of partitions) {
    yield* slots.take(1)
    yield* spend(OPEN_COST)
    yield* Effect.forkChild(Effect.ensuring(Effect.ignore(partition.ledger), slots.release(1)), {
      startImmediately: true
    })
  }
  yield* slots.take(atOnceMax)
})

/** A failure is left for the use of the partition to find, and so is the opening of a single one. */
export const openTogether = (
  partitions: ReadonlyArray<Partition | Refusal>,
  isShared: boolean
): Effect.Effect<void> => {
  const closed = new Set(
    partitions.filter((each): each is Partition => !isRefusal(each) && each.openedLedger === undefined)
  )
  if (closed.size < 2) return closed.size === 0 ? Effect.void : spend(OPEN_COST)
  return openEach(closed, isShared ? OPENED_AT_ONCE_MAX.shared : OPENED_AT_ONCE_MAX.alone)
}

/** For a request that needs no producers' state, and so no replay. */
export const logOf = (partition: Partition): Partition["log"] =>
  partition.openedLog === undefined ? Effect.andThen(spend(OPEN_COST), partition.log) : partition.log
