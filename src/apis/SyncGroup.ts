/** SyncGroup 0-5. */
import * as Effect from "effect/Effect"
import { callerOf, makeAsk } from "../groups/ask.ts"
import type { SyncResponse } from "../groups/state/classic/members.ts"
import { syncGroup } from "../groups/state/classic/sync.ts"
import { endpoint } from "../requests/Call.ts"
import { SyncGroup } from "../schema/messages/groups.ts"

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
