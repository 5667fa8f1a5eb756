/** Enters a classic group's next generation. The answer waits for the other members. */
import { api } from "../../wire/Api.ts"
import { array, boolean, bytes, int16, int32, string } from "../../wire/types.ts"

export const JoinGroup = api({
  name: "JoinGroup",
  key: 11,
  versions: [0, 9],
  flexibleSince: 6,
  request: {
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: int32.since(1).or(-1),
    memberId: string,
    instanceId: string.since(5).nullable().or(null),
    protocolType: string,
    protocols: array({ name: string, metadata: bytes }),
    reason: string.since(8).nullable().or(null)
  },
  response: {
    throttleTimeMs: int32.since(2).or(0),
    errorCode: int16,
    generationId: int32.or(-1),
    protocolType: string.since(7).nullable().or(null),
    protocolName: string.nullable(7).or(null),
    leader: string.or(""),
    skipAssignment: boolean.since(9).or(false),
    memberId: string,
    members: array({ memberId: string, instanceId: string.since(5).nullable().or(null), metadata: bytes }).or([])
  }
})
