/** JoinGroup 0–9. */
import * as Effect from "effect/Effect"
import { callerOf, makeAsk } from "../groups/ask.ts"
import { joinGroup } from "../groups/state/classic/join.ts"
import type { JoinResponse } from "../groups/state/classic/members.ts"
import { define } from "../requests/Definition.ts"
import { onGroup } from "../requests/Guard.ts"
import { JoinGroup } from "../schema/messages/groups.ts"

export default define(JoinGroup, {
  guard: onGroup("Read"),
  refuse: (_, errorCode) => ({ errorCode, memberId: "" }),
  serve: Effect.map(makeAsk, (ask) => (request, call) =>
    ask.andWait(
      request.groupId,
      call,
      (shard, reply) => joinGroup(shard, request, callerOf(call), reply),
      ({ errorCode }): JoinResponse => ({ errorCode, memberId: request.memberId })
    ))
})
