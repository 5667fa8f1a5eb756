/** Brings partitions into a transaction. Up to version 3 a producer asks; from 4 a broker does, for many at once. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int64, string } from "../../wire/types.ts"

export const BETWEEN_BROKERS_SINCE = 4

const topics = array({ name: string, partitions: arrayOf(int32) })
const results = array({ name: string, partitions: array({ partitionIndex: int32, errorCode: int16 }) })

export const AddPartitionsToTxn = api({
  name: "AddPartitionsToTxn",
  key: 24,
  versions: [0, 5],
  flexibleSince: 3,
  request: {
    transactions: array({
      transactionalId: string,
      producerId: int64,
      producerEpoch: int16,
      /** Asks whether they are in it already, and adds none. */
      verifyOnly: boolean,
      topics
    }).since(BETWEEN_BROKERS_SINCE).or([]),
    transactionalId: string.until(3).or(""),
    producerId: int64.until(3).or(-1),
    producerEpoch: int16.until(3).or(-1),
    topics: topics.until(3).or([])
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.since(BETWEEN_BROKERS_SINCE).or(0),
    transactions: array({ transactionalId: string, topics: results }).since(BETWEEN_BROKERS_SINCE).or([]),
    topics: results.until(3).or([])
  }
})
