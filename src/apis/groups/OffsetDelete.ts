/** OffsetDelete 0. */
import * as Effect from "effect/Effect"
import { deleteOffsets } from "../../core/groups/offsets/delete.ts"
import { OffsetDelete } from "../../schema/messages/groups/OffsetDelete.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"
import { inSlices } from "./inSlices.ts"

export const offsetDeleteEndpoint = endpoint(
  OffsetDelete,
  Effect.map(makeAsk, (ask) => (request, call) =>
    inSlices(request.topics, (topics) =>
      ask.one(
        request.groupId,
        call,
        (shard) => deleteOffsets(shard, { ...request, topics }),
        ({ errorCode }) => ({ errorCode })
      ).pipe(
        Effect.flatMap(({ answer }) => answer),
        Effect.flatMap((response) => response.topics ? Effect.succeed(response.topics) : Effect.fail(response))
      )).pipe(
        Effect.match({
          onFailure: (refused) => refused,
          onSuccess: (topics) => ({ errorCode: ErrorCode.None, topics })
        })
      ))
)
