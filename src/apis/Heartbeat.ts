/** Heartbeat 0–4. */
import * as Effect from "effect/Effect"
import { callerOf, makeAsk } from "../groups/ask.ts"
import { heartbeat } from "../groups/state/classic/sync.ts"
import { define } from "../requests/Definition.ts"
import { onGroup } from "../requests/Guard.ts"
import { Heartbeat } from "../schema/messages/groups.ts"

export default define(Heartbeat, {
  guard: onGroup("Read"),
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.map(makeAsk, (ask) => (request, call) =>
    ask.one(
      request.groupId,
      call,
      (shard) => ({ errorCode: heartbeat(shard, request, callerOf(call)) }),
      ({ errorCode }) => ({ errorCode })
    ))
})
