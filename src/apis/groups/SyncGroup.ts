/** SyncGroup 0-5. */
import * as Effect from "effect/Effect"
import type { SyncResponse } from "../../core/groups/classic/members.ts"
import { syncGroup } from "../../core/groups/classic/sync.ts"
import { SyncGroup } from "../../schema/messages/groups/SyncGroup.ts"
import { endpoint } from "../Endpoint.ts"
import { callerOf, makeAsk } from "./ask.ts"

export const syncGroupEndpoint = endpoint(
  SyncGroup,
  Effect.map(makeAsk, (ask) => (request, call) =>
    ask.andWait(
      request.groupId,
      call,
      (shard, reply) => syncGroup(shard, request, callerOf(call), reply),
      ({ errorCode }): SyncResponse => ({ errorCode })
    ))
)
