/** JoinGroup 0-9. */
import * as Effect from "effect/Effect"
import { joinGroup } from "../../core/groups/classic/join.ts"
import type { JoinResponse } from "../../core/groups/classic/members.ts"
import { JoinGroup } from "../../schema/messages/groups/JoinGroup.ts"
import { endpoint } from "../Endpoint.ts"
import { callerOf, makeAsk } from "./ask.ts"

export const joinGroupEndpoint = endpoint(
  JoinGroup,
  Effect.map(makeAsk, (ask) => (request, call) =>
    ask.andWait(
      request.groupId,
      call,
      (shard, reply) => joinGroup(shard, request, callerOf(call), reply),
      ({ errorCode }): JoinResponse => ({ errorCode, memberId: request.memberId })
    ))
)
