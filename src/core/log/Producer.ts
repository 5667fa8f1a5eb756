/** What a partition remembers of one producer, and how a snapshot holds it. */
import type { Reader } from "../../schema/wire/Reader.ts"
import type { Writer } from "../../schema/wire/Writer.ts"

export const SEQUENCE_LIMIT = 2 ** 31
/** The first version of a snapshot that knows of transactions. */
export const TRANSACTIONS_SINCE = 2

export interface RememberedBatch {
  readonly baseSequence: number
  readonly baseOffset: number
  readonly lastOffsetDelta: number
  readonly maxTimestamp: number
}

export interface RememberedMarker {
  readonly offset: number
  readonly timestamp: number
  readonly coordinatorEpoch: number
}

export interface Producer {
  epoch: number
  lastSeenMs: number
  /** Those of this epoch, oldest first. */
  batches: Array<RememberedBatch>
  /** Its latest, of any epoch. */
  marker: RememberedMarker
}

export const NO_MARKER: RememberedMarker = { offset: -1, timestamp: -1, coordinatorEpoch: -1 }

/** -1 before the first batch of its epoch. */
export const lastSequenceOf = ({ batches }: Producer): number => {
  const latest = batches.at(-1)
  return latest === undefined ? -1 : (latest.baseSequence + latest.lastOffsetDelta) % SEQUENCE_LIMIT
}

export const writeProducer = (writer: Writer, { batches, epoch, lastSeenMs, marker }: Producer): void => {
  writer.int16(epoch)
  writer.int64(lastSeenMs)
  writer.int8(batches.length)
  for (const batch of batches) {
    writer.int32(batch.baseSequence)
    writer.int64(batch.baseOffset)
    writer.int32(batch.lastOffsetDelta)
    writer.int64(batch.maxTimestamp)
  }
  writer.int64(marker.offset)
  writer.int64(marker.timestamp)
  writer.int32(marker.coordinatorEpoch)
}

export const readProducer = (reader: Reader, version: number): Producer => ({
  epoch: reader.int16(),
  lastSeenMs: reader.int64(),
  batches: Array.from({ length: reader.int8() }, () => ({
    baseSequence: reader.int32(),
    baseOffset: reader.int64(),
    lastOffsetDelta: reader.int32(),
    maxTimestamp: reader.int64()
  })),
  marker: version < TRANSACTIONS_SINCE
    ? NO_MARKER
    : { offset: reader.int64(), timestamp: reader.int64(), coordinatorEpoch: reader.int32() }
})
