/** Finds the topics and partitions that a request names. */
import * as Effect from "effect/Effect"
import { topicNameFault } from "../../core/log/topicNames.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { LiveTopic, Partition, Topics } from "../../services/log/Topics.ts"

/** To find a partition and answer for it, in the units of `Steps`. */
export const LOOKUP_COST = 5

export const NO_ASSIGNMENTS = refusal(
  ErrorCode.InvalidReplicaAssignment,
  "A cluster spreads partitions by itself: leave out the assignment"
)

/** Tells a name that no topic could have from one that no topic has. */
export const missingTopic = (name: string): Refusal =>
  topicNameFault(name) === undefined
    ? refusal(ErrorCode.UnknownTopicOrPartition, `The topic '${name}' does not exist.`)
    : refusal(ErrorCode.InvalidTopic, `Topic name is invalid: '${name}'`)

export const findTopic = (topics: Topics["Service"], name: string): Effect.Effect<LiveTopic, Refusal> => {
  const topic = topics.byName.get(name)
  return topic === undefined ? Effect.fail(missingTopic(name)) : Effect.succeed(topic)
}

export const findPartition = (topic: LiveTopic | undefined, index: number): Effect.Effect<Partition, Refusal> => {
  const partition = topic?.partitions[index]
  return partition === undefined ? Effect.fail(refusal(ErrorCode.UnknownTopicOrPartition)) : Effect.succeed(partition)
}
