import { api } from "../wire/Api.ts"
import { array, int16, int32, int64, int8, string } from "../wire/types.ts"

export const ListOffsets = api({
  name: "ListOffsets",
  key: 2,
  versions: [1, 11],
  flexibleSince: 6,
  request: {
    replicaId: int32.or(-1),
    isolationLevel: int8.since(2).or(0),
    topics: array({
      name: string,
      partitions: array({ partitionIndex: int32, currentLeaderEpoch: int32.since(4).or(-1), timestamp: int64 })
    }),
    timeoutMs: int32.since(10).or(0)
  },
  response: {
    throttleTimeMs: int32.since(2).or(0),
    topics: array({
      name: string,
      partitions: array({
        partitionIndex: int32,
        errorCode: int16.or(0),
        timestamp: int64.or(-1),
        offset: int64.or(-1),
        leaderEpoch: int32.since(4).or(-1)
      })
    })
  }
})
