/** Keeps a classic member's session alive, and tells it of a rebalance. */
import { api } from "../../wire/Api.ts"
import { int16, int32, string } from "../../wire/types.ts"

export const Heartbeat = api({
  name: "Heartbeat",
  key: 12,
  versions: [0, 4],
  flexibleSince: 4,
  request: {
    groupId: string,
    generationId: int32,
    memberId: string,
    instanceId: string.since(3).nullable().or(null)
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    errorCode: int16
  }
})
