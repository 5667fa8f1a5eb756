/** OffsetCommit 2-10. A commit is acknowledged once it is synced. */
import * as Effect from "effect/Effect"
import { commitOffsets } from "../../core/groups/offsets/commit.ts"
import { OffsetCommit } from "../../schema/messages/groups/OffsetCommit.ts"
import { type RequestOf } from "../../schema/wire/Api.ts"
import { type Call, endpoint } from "../Endpoint.ts"
import { callerOf, makeAsk } from "./ask.ts"
import { inSlices, isWide } from "./inSlices.ts"

export const offsetCommitEndpoint = endpoint(
  OffsetCommit,
  Effect.map(makeAsk, (ask) => {
    const commit = (request: RequestOf<typeof OffsetCommit>, call: Call) =>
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
      )

    return (request, call) =>
      isWide(request.topics)
        ? inSlices(request.topics, (topics) =>
          commit({ ...request, topics }, call).pipe(
            Effect.flatMap(({ answer }) => answer),
            Effect.map((response) => response.topics)
          )).pipe(Effect.map((topics) => ({ topics })))
        : commit(request, call)
  })
)
