/** DescribeProducers 0. */
import * as Effect from "effect/Effect"
import { DescribeProducers } from "../../schema/messages/admin/DescribeProducers.ts"
import type { RequestOf } from "../../schema/wire/Api.ts"
import { Topics } from "../../services/log/Topics.ts"
import { parked } from "../../services/network/Router.ts"
import { endpoint } from "../Endpoint.ts"
import { distinctPartitions } from "../repeats.ts"
import { findPartition, findTopic } from "./lookup.ts"

export const describeProducers = endpoint(
  DescribeProducers,
  Effect.gen(function*() {
    const topics = yield* Topics

    const answerPartition = (name: string, partitionIndex: number) =>
      findTopic(topics, name).pipe(
        Effect.flatMap((topic) => findPartition(topic, partitionIndex)),
        Effect.flatMap((partition) => partition.producers),
        Effect.match({
          onSuccess: (activeProducers) => ({ partitionIndex, activeProducers }),
          // The message would repeat the topic's name, which may be long, for each partition.
          onFailure: ({ errorCode }) => ({ partitionIndex, errorCode, activeProducers: [] })
        })
      )

    const answer = Effect.fnUntraced(function*(request: RequestOf<typeof DescribeProducers>) {
      const asked = distinctPartitions(request.topics, ({ name }) => name, ({ partitionIndexes }) => partitionIndexes)
      const answered = []
      for (const { indexes, name } of asked) {
        answered.push({ name, partitions: yield* Effect.forEach(indexes, (index) => answerPartition(name, index)) })
      }
      return { topics: answered }
    })

    return (request) => Effect.succeed(parked(answer(request)))
  })
)
