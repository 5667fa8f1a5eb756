/** Shows classic groups. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, bytes, int16, int32, string } from "../../wire/types.ts"

export const DescribeGroups = api({
  name: "DescribeGroups",
  key: 15,
  versions: [0, 6],
  flexibleSince: 5,
  request: {
    groupIds: arrayOf(string),
    includeAuthorizedOperations: boolean.since(3).or(false)
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    groups: array({
      errorCode: int16,
      errorMessage: string.since(6).nullable().or(null),
      groupId: string,
      groupState: string.or(""),
      protocolType: string.or(""),
      protocolName: string.or(""),
      members: array({
        memberId: string,
        instanceId: string.since(4).nullable().or(null),
        clientId: string,
        clientHost: string,
        metadata: bytes,
        assignment: bytes
      }).or([]),
      authorizedOperations: int32.since(3).or(-(2 ** 31))
    })
  }
})
