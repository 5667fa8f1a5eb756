/**
 * What one partition remembers of its idempotent producers: enough to tell the next batch from a retry or a gap.
 * It is derived from the batches in the log, by the same `record` both live and on replay, and is handed the time.
 */
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Malformed, Reader } from "../../schema/wire/Reader.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Writer } from "../../schema/wire/Writer.ts"

/** As many as a producer may have in flight. */
export const REMEMBERED_BATCHES = 5
/** Past this, the producer that was seen longest ago is forgotten, as if it had expired. */
export const PRODUCERS_PER_PARTITION_MAX = 20_000
const SNAPSHOT_VERSION = 1
const SEQUENCE_LIMIT = 2 ** 31

export interface Fresh {
  readonly _tag: "Fresh"
}

/** The batch is in the log already, at these offsets. */
export interface Duplicate {
  readonly _tag: "Duplicate"
  readonly baseOffset: number
  readonly lastOffset: number
  /** The original's largest timestamp, which is the time of its append on a LogAppendTime topic. */
  readonly maxTimestamp: number
}

export interface ProducerSummary {
  readonly producerId: number
  readonly producerEpoch: number
  readonly lastSequence: number
  readonly lastTimestamp: number
  /** Where its latest batch ends. Compaction keeps that batch's header, so that a replay finds the producer. */
  readonly lastOffset: number
}

interface RememberedBatch {
  readonly baseSequence: number
  readonly baseOffset: number
  readonly lastOffsetDelta: number
  readonly maxTimestamp: number
}

interface Producer {
  readonly epoch: number
  lastSeenMs: number
  /** Oldest first, and never empty. */
  readonly batches: Array<RememberedBatch>
}

const fresh: Fresh = { _tag: "Fresh" }

const lastSequenceOf = (batch: RememberedBatch): number => (batch.baseSequence + batch.lastOffsetDelta) % SEQUENCE_LIMIT

const latestOf = (producer: Producer): RememberedBatch => producer.batches[producer.batches.length - 1]

export class ProducerState {
  /** In the order in which they were last seen. */
  readonly #producers = new Map<number, Producer>()

  check(batch: Uint8Array): Fresh | Duplicate | Refusal {
    const id = BatchHeader.producerId(batch)
    const producer = this.#producers.get(id)
    // One that is unknown may have expired, so it may go on at any sequence.
    if (producer === undefined) return fresh

    const epoch = BatchHeader.producerEpoch(batch)
    if (epoch < producer.epoch) {
      return refusal(ErrorCode.InvalidProducerEpoch, `Producer ${id} is at epoch ${producer.epoch}, not ${epoch}`)
    }
    const sequence = BatchHeader.baseSequence(batch)
    const expected = epoch > producer.epoch ? 0 : (lastSequenceOf(latestOf(producer)) + 1) % SEQUENCE_LIMIT
    if (sequence === expected) return fresh

    const delta = BatchHeader.lastOffsetDelta(batch)
    const original = epoch === producer.epoch
      ? producer.batches.findLast((known) => known.baseSequence === sequence && known.lastOffsetDelta === delta)
      : undefined
    if (original === undefined) {
      return refusal(ErrorCode.OutOfOrderSequenceNumber, `Producer ${id} sent sequence ${sequence}, not ${expected}`)
    }
    const { baseOffset, maxTimestamp } = original
    return { _tag: "Duplicate", baseOffset, lastOffset: baseOffset + delta, maxTimestamp }
  }

  /** Notes a batch that is now in the log. It reads only the header, and judges nothing. */
  record(batch: Uint8Array, baseOffset: number, nowMs: number): void {
    const id = BatchHeader.producerId(batch)
    if (id < 0) return
    const epoch = BatchHeader.producerEpoch(batch)
    const known = this.#producers.get(id)
    const producer: Producer = known?.epoch === epoch ? known : { epoch, lastSeenMs: nowMs, batches: [] }
    producer.lastSeenMs = nowMs
    if (producer.batches.length === REMEMBERED_BATCHES) producer.batches.shift()
    producer.batches.push({
      baseSequence: BatchHeader.baseSequence(batch),
      baseOffset,
      lastOffsetDelta: BatchHeader.lastOffsetDelta(batch),
      maxTimestamp: BatchHeader.maxTimestamp(batch)
    })
    this.#producers.delete(id)
    this.#producers.set(id, producer)
    if (this.#producers.size > PRODUCERS_PER_PARTITION_MAX) {
      const [longestUnseen] = this.#producers.keys()
      this.#producers.delete(longestUnseen)
    }
  }

  /** Forgets the producers that have been idle for `expirationMs`. It costs next to nothing when there are none. */
  expire(nowMs: number, expirationMs: number): void {
    for (const [id, producer] of this.#producers) {
      if (nowMs - producer.lastSeenMs < expirationMs) return
      this.#producers.delete(id)
    }
  }

  summaries(): Array<ProducerSummary> {
    return Array.from(this.#producers, ([producerId, producer]) => {
      const latest = latestOf(producer)
      return {
        producerId,
        producerEpoch: producer.epoch,
        lastSequence: lastSequenceOf(latest),
        lastTimestamp: latest.maxTimestamp,
        lastOffset: latest.baseOffset + latest.lastOffsetDelta
      }
    })
  }

  toSnapshot(): Uint8Array {
    const writer = new Writer()
    writer.int16(SNAPSHOT_VERSION)
    writer.int32(this.#producers.size)
    for (const [id, { batches, epoch, lastSeenMs }] of this.#producers) {
      writer.int64(id)
      writer.int16(epoch)
      writer.int64(lastSeenMs)
      writer.int8(batches.length)
      for (const batch of batches) {
        writer.int32(batch.baseSequence)
        writer.int64(batch.baseOffset)
        writer.int32(batch.lastOffsetDelta)
        writer.int64(batch.maxTimestamp)
      }
    }
    return writer.toBytes()
  }

  /** Undefined if the bytes are of another version or cut short. The log must then be replayed from its start. */
  static fromSnapshot(bytes: Uint8Array): ProducerState | undefined {
    const reader = new Reader(bytes, 0)
    const readBatch = (): RememberedBatch => ({
      baseSequence: reader.int32(),
      baseOffset: reader.int64(),
      lastOffsetDelta: reader.int32(),
      maxTimestamp: reader.int64()
    })
    try {
      if (reader.int16() !== SNAPSHOT_VERSION) return undefined
      const state = new ProducerState()
      for (let left = reader.int32(); left > 0; left--) {
        state.#producers.set(reader.int64(), {
          epoch: reader.int16(),
          lastSeenMs: reader.int64(),
          batches: Array.from({ length: reader.int8() }, readBatch)
        })
      }
      return state
    } catch (error) {
      if (error instanceof Malformed) return undefined
      throw error
    }
  }
}
