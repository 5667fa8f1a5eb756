/**
 * Looks into stored batches without stopping the main thread, however far they expand: to visit their records, or to
 * find one by its timestamp.
 */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { pace } from "../runtime/turns.ts"
import * as Header from "../schema/records/BatchHeader.ts"
import { eachRecord, type LogRecord } from "../schema/records/readRecords.ts"
import { BatchWork } from "../services/BatchWork.ts"
import type { PartitionLog } from "../services/LogStore.ts"
import type { StorageError } from "../services/StorageError.ts"

/** How much is looked into between two turns of the event loop. */
const STEP_BYTES = 64 * 1024
/** What a record costs beside its bytes. It holds a step to 2,048 records. */
const RECORD_BYTES = 32
const SEARCH_COST = 100

/** Shows `visit` a batch's records until it returns false, and yields the size to which the batch expands. */
export type Walk = (batch: Uint8Array, visit: (record: LogRecord, index: number) => boolean) => Effect.Effect<number>

/** Its steps are counted in expanded bytes and across batches, since a few stored bytes may hold millions of records. */
export const makeWalk = (work: BatchWork["Service"]): Walk => {
  let roomBytes = STEP_BYTES
  return Effect.fnUntraced(function*(batch, visit) {
    const expanded = yield* work.expand(batch)
    const bytesEach = RECORD_BYTES + expanded.length / Header.recordCount(expanded)
    let index = 0
    for (const record of eachRecord(expanded)) {
      if (!visit(record, index++)) break
      if ((roomBytes -= bytesEach) > 0) continue
      roomBytes = STEP_BYTES
      yield* Effect.yieldNow
    }
    return expanded.length
  })
}

export interface TimedOffset {
  readonly offset: number
  readonly timestamp: number
}

/** Yields the first committed record whose timestamp reaches this one. */
export type FindByTime = (log: PartitionLog, timestamp: number) => Effect.Effect<TimedOffset | undefined, StorageError>

/** The log's index names the batch, and only that is opened. */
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
      from = Header.lastOffset(batch) + 1
    }
    return found
  }, (search) => oneAtATime.withPermit(search))
})
