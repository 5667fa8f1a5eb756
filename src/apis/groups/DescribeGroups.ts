/** DescribeGroups 0-6. */
import * as Effect from "effect/Effect"
import { describeClassic } from "../../core/groups/describe.ts"
import { DescribeGroups } from "../../schema/messages/groups/DescribeGroups.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"
import { withOperations } from "./operations.ts"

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
