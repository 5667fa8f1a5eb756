/** OffsetCommit 2-10. A commit is acknowledged once it is synced. */
import * as Effect from "effect/Effect"
import { commitOffsets } from "../../core/groups/offsets/commit.ts"
import { OffsetCommit } from "../../schema/messages/groups/OffsetCommit.ts"
import { endpoint } from "../Endpoint.ts"
import { callerOf, makeAsk } from "./ask.ts"

export const offsetCommitEndpoint = endpoint(
  OffsetCommit,
  Effect.map(makeAsk, (ask) => (request, call) =>
    ask.one(
      request.groupId,
      call,
      (shard) => commitOffsets(shard, request, callerOf(call)),
      ({ errorCode }) => ({
        topics: request.topics.map((topic) => ({
          ...topic,
          partitions: topic.partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode }))
        }))
      })
    ))
)
