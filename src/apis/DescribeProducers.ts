/** DescribeProducers 0. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { onTopics } from "../requests/Guard.ts"
import { findPartition, findTopic, LOOKUP_COST, OPEN_COST } from "../requests/partitions.ts"
import { eachIndex } from "../requests/refuse.ts"
import { distinctPartitions } from "../requests/repeats.ts"
import { forEachInTurns, inTurns, pace, spend } from "../runtime/turns.ts"
import { DescribeProducers } from "../schema/messages/records.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { Topics } from "../services/Topics.ts"

export default define(DescribeProducers, {
  guard: onTopics("Read"),
  refuse: ({ topics }, errorCode) => ({
    topics: eachIndex(topics, { errorCode, activeProducers: [] })
  }),
  isAdministrative: true,
  serve: Effect.gen(function*() {
    const topics = yield* Topics

    const answerPartition = (name: string, partitionIndex: number) =>
      findTopic(topics, name).pipe(
        Effect.flatMap((topic) => findPartition(topic, partitionIndex)),
        Effect.tap(({ openedLedger }) => openedLedger === undefined ? spend(OPEN_COST) : Effect.void),
        Effect.flatMap((partition) => partition.producers),
        Effect.tap(({ length }) => pace(length)),
        Effect.match({
          onSuccess: (activeProducers) => ({ partitionIndex, activeProducers }),
          // The message would repeat the topic's name, which may be long, for each partition.
          onFailure: ({ errorCode }) => ({ partitionIndex, errorCode, activeProducers: [] })
        })
      )

    const answer = Effect.fnUntraced(function*(request: RequestOf<typeof DescribeProducers>) {
      const asked = yield* inTurns(
        distinctPartitions(request.topics, ({ name }) => name, ({ partitionIndexes }) => partitionIndexes)
      )
      const answered = []
      for (const { indexes, name } of asked) {
        answered.push({
          name,
          partitions: yield* forEachInTurns(indexes, (index) => answerPartition(name, index), LOOKUP_COST)
        })
      }
      return { topics: answered }
    })

    return answer
  })
})
