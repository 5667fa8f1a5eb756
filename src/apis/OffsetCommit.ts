/** OffsetCommit 2-10. A commit is acknowledged once it is synced. */
import * as Effect from "effect/Effect"
import { callerOf, inSlices, isWide, makeAsk } from "../groups/ask.ts"
import { commitOffsets } from "../groups/state/offsets/commit.ts"
import { type Call, endpoint } from "../requests/Call.ts"
import { OffsetCommit } from "../schema/messages/groups.ts"
import type { RequestOf } from "../schema/wire/Api.ts"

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
