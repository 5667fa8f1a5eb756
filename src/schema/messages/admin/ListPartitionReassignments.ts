/** Lists the partitions that are moving between brokers. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, string } from "../../wire/types.ts"

export const ListPartitionReassignments = api({
  name: "ListPartitionReassignments",
  key: 46,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    timeoutMs: int32.or(0),
    topics: array({ name: string, partitionIndexes: arrayOf(int32) }).nullable()
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    topics: array({
      name: string,
      partitions: array({
        partitionIndex: int32,
        replicas: arrayOf(int32),
        addingReplicas: arrayOf(int32),
        removingReplicas: arrayOf(int32)
      })
    })
  }
})
