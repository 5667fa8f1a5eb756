/** Shows groups that the broker assigns. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int8, string, struct, uuid } from "../../wire/types.ts"

const assignment = struct({ topicPartitions: array({ topicId: uuid, topicName: string, partitions: arrayOf(int32) }) })

export const ConsumerGroupDescribe = api({
  name: "ConsumerGroupDescribe",
  key: 69,
  versions: [0, 1],
  flexibleSince: 0,
  request: {
    groupIds: arrayOf(string),
    includeAuthorizedOperations: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    groups: array({
      errorCode: int16,
      errorMessage: string.nullable().or(null),
      groupId: string,
      groupState: string.or(""),
      groupEpoch: int32.or(0),
      assignmentEpoch: int32.or(0),
      assignorName: string.or(""),
      members: array({
        memberId: string,
        instanceId: string.nullable().or(null),
        rackId: string.nullable().or(null),
        memberEpoch: int32,
        clientId: string,
        clientHost: string,
        subscribedTopicNames: arrayOf(string),
        subscribedTopicRegex: string.nullable().or(null),
        assignment,
        targetAssignment: assignment,
        memberType: int8.since(1).or(-1)
      }).or([]),
      authorizedOperations: int32.or(-(2 ** 31))
    })
  }
})
