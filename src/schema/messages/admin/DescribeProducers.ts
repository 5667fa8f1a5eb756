/** Lists the idempotent producers that partitions remember. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, int64, string } from "../../wire/types.ts"

export const DescribeProducers = api({
  name: "DescribeProducers",
  key: 61,
  versions: [0, 0],
  flexibleSince: 0,
  request: { topics: array({ name: string, partitionIndexes: arrayOf(int32) }) },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      name: string,
      partitions: array({
        partitionIndex: int32,
        errorCode: int16.or(0),
        errorMessage: string.nullable().or(null),
        activeProducers: array({
          producerId: int64,
          producerEpoch: int32,
          lastSequence: int32,
          lastTimestamp: int64,
          coordinatorEpoch: int32.or(-1),
          currentTxnStartOffset: int64.or(-1)
        })
      })
    })
  }
})
