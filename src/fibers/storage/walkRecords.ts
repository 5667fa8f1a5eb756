/** Looks into stored batches without stopping the main thread, however far they expand. */
import * as Effect from "effect/Effect"
import * as Header from "../../schema/records/BatchHeader.ts"
import { eachRecord, type LogRecord } from "../../schema/records/readRecords.ts"
import type { BatchWork } from "../../services/log/BatchWork.ts"

/** How much is looked into between two turns of the event loop. */
const STEP_BYTES = 64 * 1024
/** What a record costs beside its bytes. It holds a step to 2,048 records. */
const RECORD_BYTES = 32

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
