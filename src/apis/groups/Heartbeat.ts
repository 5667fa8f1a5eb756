/** Heartbeat 0-4. */
import * as Effect from "effect/Effect"
import { heartbeat } from "../../core/groups/classic/heartbeat.ts"
import { Heartbeat } from "../../schema/messages/groups/Heartbeat.ts"
import { endpoint } from "../Endpoint.ts"
import { callerOf, makeAsk } from "./ask.ts"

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
