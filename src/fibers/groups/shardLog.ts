/** A shard's records on their way to and from its partition of the offsets topic. */
import * as Effect from "effect/Effect"
import type { Change, Shard } from "../../core/groups/Shard.ts"
import { rollBack } from "../../core/groups/upkeep.ts"
import { encodeGroupRecord } from "../../schema/groups/GroupRecord.ts"
import { LatestRecords } from "../../schema/groups/LatestRecords.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { buildBatch, type NewRecord } from "../../schema/records/buildBatch.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Malformed } from "../../schema/wire/Reader.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { PartitionLog } from "../../services/log/LogStore.ts"
import type { Partition } from "../../services/log/Topics.ts"

/** What is read, or written, between turns of the event loop. Records that are tied together may exceed it. */
const STEP_BYTES = 256 * 1024
/** What a load reads before it applies the last record of each key, and so what it keeps in memory. */
export const WINDOW_BYTES = 32 * 2 ** 20
const STEP_RECORDS = 2000

const unreadable = (reason: string): Refusal => refusal(ErrorCode.KafkaStorageError, reason)

/** Applies one window of the log, and yields the offset after it. It dies of `Malformed`. */
const loadWindow = Effect.fnUntraced(function*(shard: Shard, log: PartitionLog, offset: number) {
  const latest = new LatestRecords()
  while (offset < log.endOffset && latest.bytesRead < WINDOW_BYTES) {
    const batches = yield* Effect.mapError(log.readBatches(offset, STEP_BYTES), ({ message }) => unreadable(message))
    for (const batch of batches) latest.add(batch)
    offset = batches.length === 0 ? log.endOffset : BatchHeader.lastOffset(batches.at(-1)!) + 1
    yield* Effect.yieldNow
  }
  for (const records of latest.inSteps(STEP_RECORDS)) {
    for (const record of records) shard.apply(record)
    yield* Effect.yieldNow
  }
  return offset
})

/** Replays the whole partition into an empty shard. */
export const loadShard: (shard: Shard, partition: Partition) => Effect.Effect<void, Refusal> = Effect.fnUntraced(
  function*(shard: Shard, partition: Partition) {
    const log = yield* partition.log
    yield* partition.committed(log.endOffset)
    for (let offset = log.startOffset; offset < log.endOffset;) {
      offset = yield* Effect.catchDefect(
        loadWindow(shard, log, offset),
        (defect) =>
          defect instanceof Malformed
            ? Effect.fail(unreadable(`After offset ${offset}, ${defect.message}.`))
            : Effect.die(defect)
      )
    }
  }
)

/** The records of the batch that starts at `from`. */
const nextBatch = (changes: ReadonlyArray<Change>, from: number, timestamp: number): Array<NewRecord> => {
  const records: Array<NewRecord> = []
  for (let at = from, bytes = 0; at < changes.length && (bytes < STEP_BYTES || changes[at].isTied); at++) {
    const { key, value } = encodeGroupRecord(changes[at].record)
    records.push({ key, value, timestamp })
    bytes += key.length + (value?.length ?? 0)
  }
  return records
}

/**
 * Stores the shard's changes, and waits until they are committed. Those that the log refuses are rolled back, and the
 * refusal is the result. It fails where the log may differ from the shard, which must then be dropped.
 */
export const storeChanges: (shard: Shard, partition: Partition) => Effect.Effect<Refusal | undefined, Refusal> = Effect
  .fnUntraced(function*(shard: Shard, partition: Partition) {
    const changes = shard.takeChanges()
    const log = yield* partition.log
    let refused: Refusal | undefined
    for (let stored = 0; stored < changes.length && refused === undefined;) {
      if (stored > 0) yield* Effect.yieldNow
      const records = nextBatch(changes, stored, shard.timestamp)
      const endBefore = log.endOffset
      refused = yield* Effect.match(partition.append(buildBatch(records)), {
        onFailure: (cause) => cause,
        onSuccess: () => undefined
      })
      if (refused === undefined) stored += records.length
      else if (log.endOffset === endBefore) rollBack(shard, changes.slice(stored))
      else return yield* Effect.fail(refused)
    }
    yield* partition.committed(log.endOffset)
    return refused
  })
