/** SyncGroup 0–5. */
import * as Effect from "effect/Effect"
import { callerOf, makeAsk } from "../groups/ask.ts"
import type { SyncResponse } from "../groups/state/classic/members.ts"
import { syncGroup } from "../groups/state/classic/sync.ts"
import { define } from "../requests/Definition.ts"
import { onGroup } from "../requests/Guard.ts"
import { SyncGroup } from "../schema/messages/groups.ts"

export default define(SyncGroup, {
  guard: onGroup("Read"),
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.map(makeAsk, (ask) => (request, call) =>
    ask.andWait(
      request.groupId,
      call,
      (shard, reply) => syncGroup(shard, request, callerOf(call), reply),
      ({ errorCode }): SyncResponse => ({ errorCode })
    ))
})
