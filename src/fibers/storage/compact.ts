/**
 * One pass of compaction: learn each key's latest offset from the dirty part of the log, then rewrite the segments up
 * to its end without the records that were superseded. It works oldest first, so that a pass cut short anywhere never
 * drops a tombstone before the values that it deletes.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { groupSegments, type OffsetRange } from "../../core/storage/compaction.ts"
import { LatestOffsets } from "../../core/storage/LatestOffsets.ts"
import * as Header from "../../schema/records/BatchHeader.ts"
import type { LogRecord } from "../../schema/records/readRecords.ts"
import type { TopicSettings } from "../../schema/settings/TopicSettings.ts"
import { BatchWork } from "../../services/log/BatchWork.ts"
import type { PartitionLog } from "../../services/log/LogStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import { makeWalk, type Walk } from "./walkRecords.ts"

/** How much is read between two turns of the event loop. */
const STEP_BYTES = 64 * 1024

export interface Pass {
  readonly dirty: OffsetRange
  readonly settings: TopicSettings
  readonly nowMs: number
  /** Once the keys seen fill this much, the pass covers only those, and the next takes up the rest. */
  readonly keyBytesMax: number
  /** Where the latest batch of each remembered producer ends. */
  readonly producersLastOffsets: ReadonlySet<number>
}

const batchesIn = (log: PartitionLog, { from, upTo }: OffsetRange): Stream.Stream<Uint8Array, StorageError> =>
  Stream.paginate(
    from,
    Effect.fnUntraced(function*(offset) {
      yield* Effect.yieldNow
      const read = offset < upTo ? yield* log.readBatches(offset, STEP_BYTES) : []
      const batches = read.filter((batch) => Header.baseOffset(batch) < upTo)
      const next = Option.map(Option.fromUndefinedOr(batches.at(-1)), (last) => Header.lastOffset(last) + 1)
      return [batches, next] as const
    })
  )

/** It may stop within a batch, so that no batch can take it past its memory. */
const learnKeys = Effect.fnUntraced(function*(log: PartitionLog, { dirty, keyBytesMax }: Pass, walk: Walk) {
  const latest = new LatestOffsets(keyBytesMax)
  let learnedUpTo = dirty.upTo
  const learn = ({ key, offset }: LogRecord) => {
    if (key !== null && offset >= dirty.from) latest.set(key, offset)
    if (latest.isFull) learnedUpTo = offset + 1
    return !latest.isFull
  }
  yield* Stream.runForEachWhile(
    batchesIn(log, dirty),
    (batch) => Header.isControl(batch) ? Effect.succeed(true) : Effect.map(walk(batch, learn), () => !latest.isFull)
  )
  return { latest, learnedUpTo }
})

export const compact = Effect.fnUntraced(
  function*(log: PartitionLog, pass: Pass): Effect.fn.Return<void, StorageError, BatchWork> {
    const { nowMs, producersLastOffsets, settings } = pass
    const work = yield* BatchWork
    const walk = makeWalk(work)
    const { latest, learnedUpTo } = yield* learnKeys(log, pass, walk)
    const newHorizonMs = Math.min(nowMs + settings["delete.retention.ms"], Number.MAX_SAFE_INTEGER)
    let tombstonesDueMs = Infinity

    /** An empty batch stays if it carries a consumer to the end of the pass, or a producer's place across a restart. */
    const mustStay = (batch: Uint8Array) =>
      Header.lastOffset(batch) + 1 === learnedUpTo || producersLastOffsets.has(Header.lastOffset(batch))

    const clean = Effect.fnUntraced(function*(batch: Uint8Array) {
      if (Header.baseOffset(batch) >= learnedUpTo || Header.isControl(batch)) return batch
      const horizonMs = Header.deleteHorizonMs(batch)
      const dropsTombstones = horizonMs !== undefined && horizonMs <= nowMs
      const isKept = new Uint8Array(Header.recordCount(batch))
      let keepsTombstone = false
      const expandedBytes = yield* walk(batch, ({ key, offset, value }, index) => {
        const stays = offset >= learnedUpTo
          || (key !== null && !latest.isSuperseded(key, offset) && (value !== null || !dropsTombstones))
        isKept[index] = Number(stays)
        keepsTombstone ||= stays && value === null
        return true
      })

      // One horizon serves the whole batch, so it is set only when all of the batch has been learned.
      const isTimed = keepsTombstone && Header.lastOffset(batch) < learnedUpTo
      if (isTimed) tombstonesDueMs = Math.min(tombstonesDueMs, horizonMs ?? newHorizonMs)
      const deleteHorizonMs = isTimed && horizonMs === undefined ? newHorizonMs : undefined
      if (deleteHorizonMs === undefined && !isKept.includes(0)) return batch
      return yield* work.run({ _tag: "Filter", batch, isKept, deleteHorizonMs }, expandedBytes)
    })

    for (const group of groupSegments(log.segments, learnedUpTo, settings["segment.bytes"])) {
      const kept = batchesIn(log, group).pipe(
        Stream.mapArrayEffect((batches) => Effect.forEach(batches, clean)),
        Stream.filter((batch) => Header.recordCount(batch) > 0 || mustStay(batch))
      )
      if (!(yield* log.rewrite(group.from, group.upTo, kept))) return
    }
    yield* log.markCleaned({ upTo: learnedUpTo, ...(tombstonesDueMs < Infinity && { tombstonesDueMs }) })
  }
)
