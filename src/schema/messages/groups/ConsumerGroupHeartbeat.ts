/** Joins, keeps up with and leaves a group that the broker assigns. In a request, null means unchanged. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, string, struct, uuid } from "../../wire/types.ts"

const topicPartitions = array({ topicId: uuid, partitions: arrayOf(int32) })

export const ConsumerGroupHeartbeat = api({
  name: "ConsumerGroupHeartbeat",
  key: 68,
  versions: [0, 1],
  flexibleSince: 0,
  request: {
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    instanceId: string.nullable().or(null),
    rackId: string.nullable().or(null),
    rebalanceTimeoutMs: int32.or(-1),
    subscribedTopicNames: arrayOf(string).nullable().or(null),
    subscribedTopicRegex: string.since(1).nullable().or(null),
    serverAssignor: string.nullable().or(null),
    topicPartitions: topicPartitions.nullable().or(null)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16,
    errorMessage: string.nullable().or(null),
    memberId: string.nullable().or(null),
    memberEpoch: int32.or(0),
    heartbeatIntervalMs: int32.or(0),
    assignment: struct({ topicPartitions }).nullable().or(null)
  }
})
