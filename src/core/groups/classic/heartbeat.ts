/** Heartbeat: a classic member shows that it lives, and learns whether to join again. */
import type { Heartbeat } from "../../../schema/messages/groups/Heartbeat.ts"
import type { RequestOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import type { Caller } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import { identifyCurrent } from "./members.ts"

export const heartbeat = (shard: Shard, request: RequestOf<typeof Heartbeat>, caller: Caller): ErrorCode => {
  if (request.groupId === "") return ErrorCode.InvalidGroupId
  const group = shard.groups.get(request.groupId)
  if (group === undefined) return ErrorCode.UnknownMemberId
  const member = identifyCurrent(group.classic, request)
  if (typeof member === "number") return member
  shard.renew(group, member.session, member.sessionTimeoutMs, caller)
  return group.classic.state === "PreparingRebalance" ? ErrorCode.RebalanceInProgress : ErrorCode.None
}
