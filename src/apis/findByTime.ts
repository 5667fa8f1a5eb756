/** Finds a record by its timestamp. The log's index names the batch, and only that is opened. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { makeWalk } from "../fibers/storage/walkRecords.ts"
import { pace } from "../fibers/turns.ts"
import * as BatchHeader from "../schema/records/BatchHeader.ts"
import { BatchWork } from "../services/log/BatchWork.ts"
import type { PartitionLog } from "../services/log/LogStore.ts"
import type { StorageError } from "../services/log/StorageError.ts"

export interface TimedOffset {
  readonly offset: number
  readonly timestamp: number
}

/** Yields the first committed record whose timestamp reaches this one. */
export type FindByTime = (log: PartitionLog, timestamp: number) => Effect.Effect<TimedOffset | undefined, StorageError>

const SEARCH_COST = 100

export const makeFindByTime: Effect.Effect<FindByTime, never, BatchWork> = Effect.gen(function*() {
  const walk = makeWalk(yield* BatchWork)
  // Each search may hold a batch at its full expanded size.
  const oneAtATime = yield* Semaphore.make(1)

  return Effect.fnUntraced(function*(log: PartitionLog, wanted: number) {
    let found: TimedOffset | undefined
    for (let from = log.startOffset; found === undefined;) {
      const baseOffset = yield* log.findTimestamp(wanted, from)
      if (baseOffset === undefined || baseOffset >= log.highWatermark) break
      const [batch] = yield* log.readBatches(baseOffset, 1)
      if (batch === undefined) break
      yield* pace(SEARCH_COST)
      yield* walk(batch, ({ offset, timestamp }) => {
        if (offset >= from && timestamp >= wanted) found = { offset, timestamp }
        return found === undefined
      })
      // The batch's late records may lie before the start of the log.
      from = BatchHeader.lastOffset(batch) + 1
    }
    return found
  }, (search) => oneAtATime.withPermit(search))
})
