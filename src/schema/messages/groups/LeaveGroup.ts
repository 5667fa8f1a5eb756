/** Removes members from a group: one up to version 2, and a list from 3. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, string } from "../../wire/types.ts"

export const LeaveGroup = api({
  name: "LeaveGroup",
  key: 13,
  versions: [0, 5],
  flexibleSince: 4,
  request: {
    groupId: string,
    memberId: string.until(2).or(""),
    members: array({
      memberId: string,
      instanceId: string.nullable().or(null),
      reason: string.since(5).nullable().or(null)
    }).since(3).or([])
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    errorCode: int16,
    members: array({ memberId: string, instanceId: string.nullable().or(null), errorCode: int16 }).since(3).or([])
  }
})
