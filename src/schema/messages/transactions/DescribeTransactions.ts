import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, int64, string } from "../../wire/types.ts"

export const DescribeTransactions = api({
  name: "DescribeTransactions",
  key: 65,
  versions: [0, 0],
  flexibleSince: 0,
  request: { transactionalIds: arrayOf(string) },
  response: {
    throttleTimeMs: int32.or(0),
    transactions: array({
      errorCode: int16.or(0),
      transactionalId: string,
      state: string.or(""),
      timeoutMs: int32.or(0),
      startedAtMs: int64.or(0),
      producerId: int64.or(0),
      producerEpoch: int16.or(0),
      topics: array({ name: string, partitions: arrayOf(int32) }).or([])
    })
  }
})
