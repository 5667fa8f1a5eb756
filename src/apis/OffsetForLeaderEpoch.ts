/** OffsetForLeaderEpoch 2–4. Nothing that a client has seen is ever truncated, so every epoch so far may end where the log does. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { isRefusal, logOf, LOOKUP_COST, partitionOf, topicByName } from "../requests/partitions.ts"
import { eachPartition } from "../requests/refuse.ts"
import { forEachInTurns } from "../runtime/turns.ts"
import { OffsetForLeaderEpoch } from "../schema/messages/records.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { Topics } from "../services/Topics.ts"

type AskedTopic = RequestOf<typeof OffsetForLeaderEpoch>["topics"][number]

export default define(OffsetForLeaderEpoch, {
  guard: (request, gate) =>
    gate.rights.has("ClusterAction", "Cluster")
      ? gate.pass(request)
      : gate.passTopics(request, "Describe"),
  refuse: ({ topics }, errorCode) => ({
    topics: eachPartition(topics, { errorCode, leaderEpoch: -1 })
  }),
  serve: Effect.gen(function*() {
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
})
