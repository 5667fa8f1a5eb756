/** OffsetForLeaderEpoch 2–4. Nothing that a client has seen is ever truncated, so every epoch so far may end where the log does. */
import * as Effect from "effect/Effect"
import { endpoint } from "../requests/Call.ts"
import { isRefusal, logOf, LOOKUP_COST, partitionOf, topicByName } from "../requests/partitions.ts"
import { forEachInTurns } from "../runtime/turns.ts"
import { OffsetForLeaderEpoch } from "../schema/messages/records.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { Topics } from "../services/Topics.ts"

type AskedTopic = RequestOf<typeof OffsetForLeaderEpoch>["topics"][number]

export const offsetForLeaderEpoch = endpoint(
  OffsetForLeaderEpoch,
  Effect.gen(function*() {
    const topics = yield* Topics

    const answerTopic = Effect.fnUntraced(function*({ partitions, topic }: AskedTopic) {
      const answers = yield* forEachInTurns(partitions, ({ currentLeaderEpoch, leaderEpoch, partition: index }) => {
        const partition = partitionOf(topicByName(topics, topic), index, currentLeaderEpoch)
        const isKnown = leaderEpoch >= 0 && !isRefusal(partition) && leaderEpoch <= (partition.leader?.epoch ?? -1)
        return Effect.match(isRefusal(partition) ? Effect.fail(partition) : logOf(partition), {
          onFailure: ({ errorCode }) => ({ partition: index, errorCode }),
          onSuccess: ({ endOffset }) => isKnown ? { partition: index, leaderEpoch, endOffset } : { partition: index }
        })
      }, LOOKUP_COST)
      return { topic, partitions: answers }
    })

    return (request) => Effect.map(forEachInTurns(request.topics, answerTopic, 1), (answers) => ({ topics: answers }))
  })
)
