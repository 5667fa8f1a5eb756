/** Ends transactions in partitions: sent by a coordinator, or by an administrator who aborts one that hangs. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int64, int8, string } from "../../wire/types.ts"

export const WriteTxnMarkers = api({
  name: "WriteTxnMarkers",
  key: 27,
  versions: [1, 2],
  flexibleSince: 1,
  request: {
    markers: array({
      producerId: int64,
      producerEpoch: int16,
      committed: boolean,
      topics: array({ name: string, partitions: arrayOf(int32) }),
      coordinatorEpoch: int32,
      transactionVersion: int8.since(2).or(0)
    })
  },
  response: {
    markers: array({
      producerId: int64,
      topics: array({ name: string, partitions: array({ partitionIndex: int32, errorCode: int16 }) })
    })
  }
})
