/** Gives the size of partitions, and the room in the folder that holds them. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int64, string } from "../../wire/types.ts"

export const DescribeLogDirs = api({
  name: "DescribeLogDirs",
  key: 35,
  versions: [1, 5],
  flexibleSince: 2,
  request: { topics: array({ topic: string, partitions: arrayOf(int32) }).nullable() },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.since(3).or(0),
    results: array({
      errorCode: int16.or(0),
      logDir: string,
      topics: array({
        name: string,
        partitions: array({
          partitionIndex: int32,
          partitionSize: int64,
          offsetLag: int64.or(0),
          isFutureKey: boolean.or(false)
        })
      }),
      totalBytes: int64.since(4).or(-1),
      usableBytes: int64.since(4).or(-1),
      isCordoned: boolean.since(5).or(false)
    })
  }
})
