/** ConsumerGroupDescribe 0-1. */
import * as Effect from "effect/Effect"
import { makeAsk, withOperations } from "../groups/ask.ts"
import { describeConsumer } from "../groups/state/describe.ts"
import { endpoint } from "../requests/Call.ts"
import { ConsumerGroupDescribe } from "../schema/messages/groups.ts"

export const consumerGroupDescribeEndpoint = endpoint(
  ConsumerGroupDescribe,
  Effect.map(makeAsk, (ask) => Effect.fnUntraced(function*(request, { rights }) {
    const groups = yield* ask.each(
      request.groupIds,
      (shard, groupId) => withOperations(describeConsumer(shard, groupId), request, rights),
      ({ errorCode }, groupId) => ({ groupId, errorCode })
    )
    return { groups }
  }))
)
