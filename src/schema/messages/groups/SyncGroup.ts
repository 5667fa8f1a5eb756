/** Carries the leader's assignments to the members of a classic group. */
import { api } from "../../wire/Api.ts"
import { array, bytes, int16, int32, string } from "../../wire/types.ts"

export const SyncGroup = api({
  name: "SyncGroup",
  key: 14,
  versions: [0, 5],
  flexibleSince: 4,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    instanceId: string.since(3).nullable().or(null),
    protocolType: string.since(5).nullable().or(null),
    protocolName: string.since(5).nullable().or(null),
    assignments: array({ memberId: string, assignment: bytes })
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    errorCode: int16,
    protocolType: string.since(5).nullable().or(null),
    protocolName: string.since(5).nullable().or(null),
    assignment: bytes.or(new Uint8Array(0))
  }
})
