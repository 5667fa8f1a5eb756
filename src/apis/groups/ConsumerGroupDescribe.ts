/** ConsumerGroupDescribe 0-1. */
import * as Effect from "effect/Effect"
import { describeConsumer } from "../../core/groups/describe.ts"
import { ConsumerGroupDescribe } from "../../schema/messages/groups/ConsumerGroupDescribe.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"
import { withOperations } from "./operations.ts"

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
