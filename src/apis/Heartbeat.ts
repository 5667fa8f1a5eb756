/** Heartbeat 0-4. */
import * as Effect from "effect/Effect"
import { callerOf, makeAsk } from "../groups/ask.ts"
import { heartbeat } from "../groups/state/classic/sync.ts"
import { endpoint } from "../requests/Call.ts"
import { Heartbeat } from "../schema/messages/groups.ts"

export const heartbeatEndpoint = endpoint(
  Heartbeat,
  Effect.map(makeAsk, (ask) => (request, call) =>
    ask.one(
      request.groupId,
      call,
      (shard) => ({ errorCode: heartbeat(shard, request, callerOf(call)) }),
      ({ errorCode }) => ({ errorCode })
    ))
)
