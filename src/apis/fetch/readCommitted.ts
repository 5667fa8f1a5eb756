/** A read under `read_committed`: it ends at the last stable offset, and names the aborts for the consumer to drop. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Abort } from "../../core/log/TransactionIndex.ts"
import { abortsAmong, undisturbed } from "../../fibers/storage/aborts.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import type { Slice } from "../../schema/Slice.ts"
import type { ReadRange } from "../../services/log/LogStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import type { Ledger } from "../../services/log/Topics.ts"

/** A read is cut short where more than this many aborts would end in it. */
export const ABORTS_PER_READ_MAX = 1000
/** Where the index no longer reaches, the aborts are found by reading, so a read is this long at most. */
const UNINDEXED_BYTES_MAX = 1024 * 1024

export interface CommittedRead {
  readonly slices: ReadonlyArray<Slice>
  readonly aborts: ReadonlyArray<Abort>
}

const readUnindexed = Effect.fnUntraced(
  function*(ledger: Ledger, { bytesMax, from, upTo, wholeFirstBatch }: ReadRange) {
    const read = yield* ledger.log.readBatches(from, Math.min(bytesMax, UNINDEXED_BYTES_MAX))
    const slices = read.filter((batch) =>
      BatchHeader.baseOffset(batch) < upTo && (wholeFirstBatch || batch.length <= bytesMax)
    )
    return { slices, aborts: yield* abortsAmong(ledger, slices) }
  }
)

export const readCommitted = (
  ledger: Ledger,
  range: ReadRange
): Effect.Effect<CommittedRead, StorageError, Scope.Scope> =>
  undisturbed(
    ledger.log,
    Effect.suspend((): Effect.Effect<CommittedRead, StorageError, Scope.Scope> => {
      const { transactions } = ledger.producers
      if (range.from < transactions.completeFrom) return readUnindexed(ledger, range)
      transactions.prune(ledger.log)
      // A read yields bytes and does not say where they end, so the range for which aborts are listed is settled first.
      const upTo = Math.min(range.upTo, transactions.endOfAborts(range.from, ABORTS_PER_READ_MAX))
      const aborts = transactions.abortsIn(range.from, upTo)
      return Effect.map(ledger.log.read({ ...range, upTo }), (slices) => ({
        slices,
        aborts: slices.length === 0 ? [] : aborts
      }))
    })
  )
