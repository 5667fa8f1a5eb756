/** Hands out producer ids. They are reserved in blocks, so that most need no sync. A restart skips what is left of one. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { whileStale } from "../../fibers/whileStale.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Catalog } from "../../services/log/Catalog.ts"

const BLOCK_IDS = 1000

export const makeProducerIds: Effect.Effect<Effect.Effect<number, Refusal>, never, Catalog> = Effect.gen(function*() {
  const catalog = yield* Catalog
  const oneAtATime = yield* Semaphore.make(1)
  let nextId = 0
  let blockEnd = 0

  return Effect.gen(function*() {
    if (nextId === blockEnd) {
      const from = catalog.producerIdsReserved
      yield* catalog.commit([{ _tag: "ReserveProducerIds", upTo: from + BLOCK_IDS }])
      nextId = from
      blockEnd = from + BLOCK_IDS
    }
    return nextId++
  }).pipe(
    whileStale,
    Effect.uninterruptible,
    (reserve) => oneAtATime.withPermit(reserve),
    // Producers retry this code, which suits a full disk.
    Effect.mapError(({ message }) => refusal(ErrorCode.CoordinatorLoadInProgress, message))
  )
})
