/** OffsetForLeaderEpoch 2–4. Nothing that a client has seen is ever truncated, so every epoch so far may end where the log does. */
import * as Effect from "effect/Effect"
import { OffsetForLeaderEpoch } from "../schema/messages/OffsetForLeaderEpoch.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { Topics } from "../services/log/Topics.ts"
import { endpoint } from "./Endpoint.ts"
import { isRefusal, partitionOf, topicByName } from "./findPartition.ts"

type AskedTopic = RequestOf<typeof OffsetForLeaderEpoch>["topics"][number]

export const offsetForLeaderEpoch = endpoint(
  OffsetForLeaderEpoch,
  Effect.gen(function*() {
    const topics = yield* Topics

    const answerTopic = Effect.fnUntraced(function*({ partitions, topic }: AskedTopic) {
      const answers = yield* Effect.forEach(partitions, ({ currentLeaderEpoch, leaderEpoch, partition: index }) => {
        const partition = partitionOf(topicByName(topics, topic), index, currentLeaderEpoch)
        const isKnown = leaderEpoch >= 0 && !isRefusal(partition) && leaderEpoch <= (partition.leader?.epoch ?? -1)
        return Effect.match(isRefusal(partition) ? Effect.fail(partition) : partition.log, {
          onFailure: ({ errorCode }) => ({ partition: index, errorCode }),
          onSuccess: ({ endOffset }) => isKnown ? { partition: index, leaderEpoch, endOffset } : { partition: index }
        })
      })
      return { topic, partitions: answers }
    })

    return (request) => Effect.map(Effect.forEach(request.topics, answerTopic), (answers) => ({ topics: answers }))
  })
)
