/** A shard's records on their way to and from its partition. */
import * as Effect from "effect/Effect"
import { LatestRecords } from "../../schema/coordinators/LatestRecords.ts"
import type { RecordBytes } from "../../schema/coordinators/recordBytes.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { buildBatch, type NewRecord } from "../../schema/records/buildBatch.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Malformed } from "../../schema/wire/Reader.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { Ledger, Partition } from "../../services/log/Topics.ts"
import { readJudged } from "../storage/aborts.ts"

/** What is read, or written, between turns of the event loop. Records that are tied together may exceed it. */
const STEP_BYTES = 256 * 1024
/** What a load reads before it applies the last record of each key, and so what it keeps in memory. */
export const WINDOW_BYTES = 32 * 2 ** 20
const STEP_RECORDS = 2000

/** `heldBy` is the producer in whose open transaction the record was written, if any. It may throw `Malformed`. */
export type Replay = (record: RecordBytes, heldBy: number | undefined) => void

const unreadable = (reason: string): Refusal => refusal(ErrorCode.KafkaStorageError, reason)

const replayAll = Effect.fnUntraced(function*(latest: LatestRecords, replay: Replay, heldBy?: number) {
  let count = 0
  for (const record of latest) {
    replay(record, heldBy)
    if (++count % STEP_RECORDS === 0) yield* Effect.yieldNow
  }
})

/** Applies one window of the log, and yields the offset after it. It dies of `Malformed`. */
const loadWindow = Effect.fnUntraced(function*(ledger: Ledger, offset: number, replay: Replay) {
  let latest = new LatestRecords()
  while (offset < ledger.log.endOffset && latest.bytesRead < WINDOW_BYTES) {
    const read = yield* Effect.mapError(readJudged(ledger, offset, STEP_BYTES), ({ message }) => unreadable(message))
    for (const { batch, fate } of read) {
      if (fate === "Committed") latest.add(batch)
      if (fate !== "Open") continue
      // What comes after it in the log overrides it, and what came before does not.
      yield* replayAll(latest, replay)
      yield* replayAll(new LatestRecords().add(batch), replay, BatchHeader.producerId(batch))
      latest = new LatestRecords()
    }
    offset = read.length === 0 ? ledger.log.endOffset : BatchHeader.lastOffset(read.at(-1)!.batch) + 1
    yield* Effect.yieldNow
  }
  yield* replayAll(latest, replay)
  return offset
})

/** Replays the whole partition, but for aborted transactions. */
export const loadRecords: (partition: Partition, replay: Replay) => Effect.Effect<void, Refusal> = Effect.fnUntraced(
  function*(partition: Partition, replay: Replay) {
    const ledger = yield* partition.ledger
    const { log } = ledger
    yield* partition.committed(log.endOffset)
    for (let offset = log.startOffset; offset < log.endOffset;) {
      offset = yield* Effect.catchDefect(
        loadWindow(ledger, offset, replay),
        (defect) =>
          defect instanceof Malformed
            ? Effect.fail(unreadable(`After offset ${offset}, ${defect.message}.`))
            : Effect.die(defect)
      )
    }
  }
)

/** Yields the refusal of an append that changed nothing, and fails with that of one which may have. */
export const tryAppend = Effect.fnUntraced(function*(
  partition: Partition,
  append: Effect.Effect<unknown, Refusal>
): Effect.fn.Return<Refusal | undefined, Refusal> {
  const ledger = yield* partition.ledger
  const outcome = yield* Effect.result(append)
  if (outcome._tag === "Success") return undefined
  return partition.openedLedger === ledger && ledger.log.isServing
    ? outcome.failure
    : yield* Effect.fail(outcome.failure)
})

export interface Stored {
  readonly count: number
  /** Why the others were not. */
  readonly refused: Refusal | undefined
}

/** Appends as many of the changes as the log will take. One that `isTied` is stored with the one before, or not at all. */
export const storeRecords = Effect.fnUntraced(function*<R>(
  partition: Partition,
  changes: ReadonlyArray<{ readonly record: R; readonly isTied?: boolean }>,
  encode: (record: R) => RecordBytes,
  timestamp: number
): Effect.fn.Return<Stored, Refusal> {
  for (let count = 0; count < changes.length;) {
    if (count > 0) yield* Effect.yieldNow
    const records: Array<NewRecord> = []
    for (let at = count, bytes = 0; at < changes.length && (bytes < STEP_BYTES || changes[at].isTied); at++) {
      const { key, value } = encode(changes[at].record)
      records.push({ key, value, timestamp })
      bytes += key.length + (value?.length ?? 0)
    }
    const refused = yield* tryAppend(partition, partition.append(buildBatch(records)))
    if (refused !== undefined) return { count, refused }
    count += records.length
  }
  return { count: changes.length, refused: undefined }
})
