/** A shard's records on their way to and from its partition of the offsets topic. */
import * as Effect from "effect/Effect"
import type { Change, Shard } from "../../core/groups/Shard.ts"
import { rollBack } from "../../core/groups/upkeep.ts"
import { decodeGroupRecord, encodeGroupRecord, type RecordBytes } from "../../schema/groups/GroupRecord.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { buildBatch, type NewRecord } from "../../schema/records/buildBatch.ts"
import { eachRecord } from "../../schema/records/readRecords.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Malformed } from "../../schema/wire/Reader.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { Partition } from "../../services/log/Topics.ts"

/** What is read, or written, between turns of the event loop. Records that are tied together may exceed it. */
const STEP_BYTES = 256 * 1024

const unreadable = (reason: string): Refusal => refusal(ErrorCode.KafkaStorageError, reason)

/** Most records are commits that a later one replaces, so only the last of each key is decoded. */
const applyBatches = (shard: Shard, batches: ReadonlyArray<Uint8Array>): void => {
  const latest = new Map<string, RecordBytes>()
  for (const batch of batches) {
    if (!BatchHeader.hasValidCrc(batch)) throw new Malformed("a batch fails its checksum")
    for (const { key, value } of eachRecord(batch)) {
      if (key === null) throw new Malformed("a record has no key")
      latest.set(Buffer.from(key.buffer, key.byteOffset, key.length).toString("latin1"), { key, value })
    }
  }
  for (const bytes of latest.values()) {
    const record = decodeGroupRecord(bytes)
    if (record !== undefined) shard.apply(record)
  }
}

/** Replays the whole partition into an empty shard. */
export const loadShard: (shard: Shard, partition: Partition) => Effect.Effect<void, Refusal> = Effect.fnUntraced(
  function*(shard: Shard, partition: Partition) {
    const log = yield* partition.log
    yield* partition.committed(log.endOffset)
    for (let offset = log.startOffset; offset < log.endOffset;) {
      const batches = yield* Effect.mapError(log.readBatches(offset, STEP_BYTES), ({ message }) => unreadable(message))
      if (batches.length === 0) return
      try {
        applyBatches(shard, batches)
      } catch (error) {
        if (!(error instanceof Malformed)) throw error
        return yield* Effect.fail(unreadable(`After offset ${offset}, ${error.message}.`))
      }
      offset = BatchHeader.lastOffset(batches.at(-1)!) + 1
      yield* Effect.yieldNow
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
