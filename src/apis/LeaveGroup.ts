/** LeaveGroup 0–5. */
import * as Effect from "effect/Effect"
import { makeAsk } from "../groups/ask.ts"
import { MEMBERS_MAX } from "../groups/state/Group.ts"
import { leaveGroup } from "../groups/state/leave.ts"
import { define } from "../requests/Definition.ts"
import { onGroup } from "../requests/Guard.ts"
import { LeaveGroup } from "../schema/messages/groups.ts"
import type { ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"

const MEMBER_LISTS_SINCE = 3

export default define(LeaveGroup, {
  guard: onGroup("Read"),
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.map(makeAsk, (ask) => ({ groupId, memberId, members }, call) => {
    if (groupId === "") return Effect.succeed({ errorCode: ErrorCode.InvalidGroupId })
    if (members.length > MEMBERS_MAX) return Effect.succeed({ errorCode: ErrorCode.InvalidRequest })
    return ask.one(groupId, call, (shard): ResponseOf<typeof LeaveGroup> => {
      if (call.version < MEMBER_LISTS_SINCE) {
        return { errorCode: leaveGroup(shard, groupId, [{ memberId, instanceId: null }])[0] }
      }
      const outcomes = leaveGroup(shard, groupId, members)
      return {
        errorCode: ErrorCode.None,
        members: members.map((member, at) => ({ ...member, errorCode: outcomes[at] }))
      }
    }, ({ errorCode }) => ({ errorCode }))
  })
})
