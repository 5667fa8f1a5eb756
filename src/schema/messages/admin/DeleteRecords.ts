/** Moves the start of partitions forward. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, int64, string } from "../../wire/types.ts"

export const DeleteRecords = api({
  name: "DeleteRecords",
  key: 21,
  versions: [0, 2],
  flexibleSince: 2,
  request: {
    topics: array({ name: string, partitions: array({ partitionIndex: int32, offset: int64 }) }),
    timeoutMs: int32.or(0)
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      name: string,
      partitions: array({ partitionIndex: int32, lowWatermark: int64, errorCode: int16.or(0) })
    })
  }
})
