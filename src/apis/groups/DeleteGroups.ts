/** DeleteGroups 0-3. */
import * as Effect from "effect/Effect"
import { deleteGroup } from "../../core/groups/removal.ts"
import { DeleteGroups } from "../../schema/messages/groups/DeleteGroups.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"

export const deleteGroupsEndpoint = endpoint(
  DeleteGroups,
  Effect.map(makeAsk, (ask) => Effect.fnUntraced(function*(request) {
    const results = yield* ask.each(
      request.groupIds,
      (shard, groupId) => ({ groupId, errorCode: deleteGroup(shard, groupId) }),
      ({ errorCode }, groupId) => ({ groupId, errorCode })
    )
    return { results }
  }))
)
