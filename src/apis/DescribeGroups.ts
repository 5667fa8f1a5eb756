/** DescribeGroups 0-6. */
import * as Effect from "effect/Effect"
import { makeAsk, withOperations } from "../groups/ask.ts"
import { describeClassic } from "../groups/state/describe.ts"
import { endpoint } from "../requests/Call.ts"
import { DescribeGroups } from "../schema/messages/groups.ts"

export const describeGroupsEndpoint = endpoint(
  DescribeGroups,
  Effect.map(makeAsk, (ask) => Effect.fnUntraced(function*(request, { rights, version }) {
    const groups = yield* ask.each(
      request.groupIds,
      (shard, groupId) => withOperations(describeClassic(shard, groupId, version), request, rights),
      ({ errorCode }, groupId) => ({ groupId, errorCode })
    )
    return { groups }
  }))
)
