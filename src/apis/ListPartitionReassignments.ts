/** ListPartitionReassignments 0. With one broker no partition is ever moving, but Kafka's topic tool asks. */
import * as Effect from "effect/Effect"
import { endpoint } from "../requests/Call.ts"
import { ListPartitionReassignments } from "../schema/messages/topics.ts"

export const listPartitionReassignments = endpoint(
  ListPartitionReassignments,
  Effect.succeed(() => Effect.succeed({ topics: [] }))
)
