/** DeleteGroups 0–3. */
import * as Effect from "effect/Effect"
import { makeAsk } from "../groups/ask.ts"
import { deleteGroup } from "../groups/state/removal.ts"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { DeleteGroups } from "../schema/messages/groups.ts"

export default define(DeleteGroups, {
  guard: (request, gate) =>
    gate.passAllowed(request, "groupIds", DENIED.Group, (id) => gate.rights.may("Delete", "Group", id)),
  refuse: ({ groupIds }, errorCode) => ({ results: groupIds.map((groupId) => ({ groupId, errorCode })) }),
  isAdministrative: true,
  serve: Effect.map(makeAsk, (ask) => Effect.fnUntraced(function*(request) {
    const results = yield* ask.each(
      request.groupIds,
      (shard, groupId) => ({ groupId, errorCode: deleteGroup(shard, groupId) }),
      ({ errorCode }, groupId) => ({ groupId, errorCode })
    )
    return { results }
  }))
})
