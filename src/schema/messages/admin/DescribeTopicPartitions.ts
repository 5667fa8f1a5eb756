/** Describes topics a page of partitions at a time. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, string, struct, uuid } from "../../wire/types.ts"

/** The first partition of a page. */
const cursor = struct({ topicName: string, partitionIndex: int32 }).nullable().or(null)

export const DescribeTopicPartitions = api({
  name: "DescribeTopicPartitions",
  key: 75,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    topics: array({ name: string }),
    responsePartitionLimit: int32.or(2000),
    cursor
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      errorCode: int16.or(0),
      name: string.nullable(),
      topicId: uuid,
      isInternal: boolean,
      partitions: array({
        errorCode: int16.or(0),
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: int32,
        replicaNodes: arrayOf(int32),
        isrNodes: arrayOf(int32),
        eligibleLeaderReplicas: arrayOf(int32).nullable().or([]),
        lastKnownElr: arrayOf(int32).nullable().or([]),
        offlineReplicas: arrayOf(int32).or([])
      }),
      topicAuthorizedOperations: int32
    }),
    nextCursor: cursor
  }
})
