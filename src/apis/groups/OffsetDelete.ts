/** OffsetDelete 0. */
import * as Effect from "effect/Effect"
import { deleteOffsets } from "../../core/groups/offsets/delete.ts"
import { OffsetDelete } from "../../schema/messages/groups/OffsetDelete.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"

export const offsetDeleteEndpoint = endpoint(
  OffsetDelete,
  Effect.map(
    makeAsk,
    (ask) => (request, call) =>
      ask.one(request.groupId, call, (shard) => deleteOffsets(shard, request), ({ errorCode }) => ({ errorCode }))
  )
)
