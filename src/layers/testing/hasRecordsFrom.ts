import * as Effect from "effect/Effect"
import { readJudged } from "../../fibers/storage/aborts.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { Ledger } from "../../services/log/Topics.ts"

const STEP_BYTES = 16 * 1024

/** Whether a consumer at `offset` has anything left to read. Markers and aborted records are nothing: it never commits past them. */
export const hasRecordsFrom = Effect.fnUntraced(
  function*(ledger: Ledger, offset: number): Effect.fn.Return<boolean, Refusal> {
    const { log } = ledger
    for (let from = Math.max(offset, log.startOffset); from < log.highWatermark;) {
      const read = yield* Effect.mapError(
        readJudged(ledger, from, STEP_BYTES),
        ({ message }) => refusal(ErrorCode.KafkaStorageError, message)
      )
      if (read.some(({ fate }) => fate === "Committed" || fate === "Open")) return true
      from = read.length === 0 ? Infinity : BatchHeader.lastOffset(read.at(-1)!.batch) + 1
    }
    return false
  }
)
