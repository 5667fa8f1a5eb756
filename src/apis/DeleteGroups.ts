/** DeleteGroups 0-3. */
import * as Effect from "effect/Effect"
import { makeAsk } from "../groups/ask.ts"
import { deleteGroup } from "../groups/state/removal.ts"
import { endpoint } from "../requests/Call.ts"
import { DeleteGroups } from "../schema/messages/groups.ts"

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
