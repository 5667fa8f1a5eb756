/** ConsumerGroupHeartbeat 0-1. A pattern is matched before the answer, so the first one already has its topics. */
import * as Effect from "effect/Effect"
import { consumerHeartbeat, type Matched } from "../../core/groups/consumer/heartbeat.ts"
import { filtering } from "../../core/Steps.ts"
import { inTurns } from "../../fibers/turns.ts"
import { ConsumerGroupHeartbeat } from "../../schema/messages/groups/ConsumerGroupHeartbeat.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { parked } from "../../services/network/Router.ts"
import { endpoint } from "../Endpoint.ts"
import { callerOf } from "./ask.ts"

type Outcome = ReturnType<typeof consumerHeartbeat>

export const consumerGroupHeartbeatEndpoint = endpoint(
  ConsumerGroupHeartbeat,
  GroupCoordinator.useSync(({ matchTopics, shardOf, submit }) => Effect.fnUntraced(function*(request, call) {
    const beat = (matched?: Matched) =>
      submit<Outcome>(
        shardOf(request.groupId),
        (shard, reply) => reply(consumerHeartbeat(shard, request, callerOf(call), matched)),
        call.client
      )
    const first = yield* beat()
    const answer = Effect.gen(function*() {
      let outcome = yield* first.answer
      while ("unmatchedPattern" in outcome) {
        const matched = yield* matchTopics(outcome.unmatchedPattern)
        const topicNames = yield* inTurns(
          filtering(matched.topicNames, (name) => call.rights.has("Describe", "Topic", name))
        )
        const again = yield* beat({ ...matched, topicNames })
        outcome = yield* again.answer
      }
      return outcome
    })
    return parked(Effect.catch(answer, Effect.succeed))
  }))
)
