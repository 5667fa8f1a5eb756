/** Learns a partition's producers and transactions from its latest snapshot and the batches after it. */
import * as Effect from "effect/Effect"
import { ProducerState } from "../../core/log/ProducerState.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import type { PartitionLog } from "../../services/log/LogStore.ts"
import type { Ledger, Partition } from "../../services/log/Topics.ts"

const STEP_BYTES = 1024 * 1024

const ledgerOf = (log: PartitionLog, producers: ProducerState): Ledger => ({
  log,
  producers,
  get stableOffset() {
    return producers.transactions.stableOffset(log)
  }
})

export const replayLedger = Effect.fnUntraced(function*(log: PartitionLog, nowMs: number, refuse: Partition["refuse"]) {
  const snapshot = log.endOffset === 0 ? undefined : yield* Effect.catch(log.loadSnapshot, refuse)
  const restored = snapshot && ProducerState.fromSnapshot(snapshot.bytes)
  const producers = restored ?? new ProducerState()
  const knownUpTo = restored === undefined ? 0 : snapshot?.offset ?? 0
  if (knownUpTo < log.startOffset) producers.transactions.forgetOpen()

  let [batchesReplayed, bytesReplayed] = [0, 0]
  let offset = Math.max(log.startOffset, knownUpTo)
  /** Compaction leaves gaps too, but never takes a marker that is needed. */
  const passOver = (upTo: number) => {
    if (offset < upTo && offset >= log.cleaned.upTo) producers.transactions.noteGap(offset)
  }
  while (offset < log.endOffset) {
    const read = yield* Effect.result(log.readBatches(offset, STEP_BYTES))
    if (read._tag === "Failure") {
      // Damage costs its own records, and must not end all writing to the partition.
      producers.transactions.noteGap(offset)
      offset = read.failure.resumeOffset ?? (yield* refuse(read.failure))
      yield* Effect.ignore(refuse(read.failure))
      continue
    }
    if (read.success.length === 0) break
    for (const batch of read.success) {
      passOver(BatchHeader.baseOffset(batch))
      producers.record(batch, BatchHeader.baseOffset(batch), nowMs, log.highWatermark)
      batchesReplayed++
      bytesReplayed += batch.length
      offset = BatchHeader.lastOffset(batch) + 1
    }
    if (offset < log.endOffset) yield* Effect.yieldNow
  }
  passOver(log.endOffset)
  return { ledger: ledgerOf(log, producers), batchesReplayed, bytesReplayed }
})
