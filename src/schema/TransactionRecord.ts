/** The records of `__transaction_state`, in Kafka's format. Each holds all that is known of one transactional id. */
import { Reader } from "../runtime/Reader.ts"
import { readVersioned, type RecordBytes, writePrefixed } from "./internalTopics.ts"
import { message } from "./wire/Api.ts"
import type { Decoded } from "./wire/Field.ts"
import { array, arrayOf, int16, int32, int64, int8, string } from "./wire/types.ts"

/** By Kafka's names and numbers. */
export const State = { Empty: 0, Ongoing: 1, PrepareCommit: 2, PrepareAbort: 3, CompleteCommit: 4, CompleteAbort: 5 }

/** The level of `transaction.version` at which each transaction has an epoch of its own. */
export const KIP_890 = 2

const TYPE = 0
const VERSION = 1

const key = message("transaction record key", Infinity, { id: string })
const value = message("transaction record value", 1, {
  producerId: int64,
  /** The one that it had before it ran out of epochs. */
  previousProducerId: int64.or(-1).tagged(0),
  /** The one that it gets when this transaction is complete, since it has run out of epochs. */
  nextProducerId: int64.or(-1).tagged(1),
  producerEpoch: int16,
  timeoutMs: int32,
  state: int8,
  topics: array({ name: string, partitions: arrayOf(int32) }),
  updatedAtMs: int64,
  startedAtMs: int64,
  /** The level of `transaction.version` by which it was ended. */
  protocol: int16.or(0).tagged(2),
  /**
   * The epoch before, while it is the same producer's: that may have missed the answer which told it of the new one.
   * Kafka forgets this in a restart, and its tools skip the tag.
   */
  formerEpoch: int16.or(-1).tagged(100)
})

export type Transaction = Decoded<typeof value["fields"]>

export interface TransactionRecord {
  readonly id: string
  /** Null once the id has expired. */
  readonly value: Transaction | null
}

export const encodeTransactionRecord = (record: TransactionRecord): RecordBytes => ({
  key: writePrefixed(TYPE, key, 0, record),
  value: record.value && writePrefixed(VERSION, value, VERSION, record.value)
})

/** Undefined for a type of record that is not kept here. Throws `Malformed`. */
export const decodeTransactionRecord = (stored: RecordBytes): TransactionRecord | undefined => {
  const reader = new Reader(stored.key, Infinity)
  if (reader.int16() !== TYPE) return undefined
  const { id } = key.codec(0).read(reader)
  return { id, value: stored.value && readVersioned(stored.value, value, VERSION) as Transaction }
}
