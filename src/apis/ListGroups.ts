/** ListGroups 0–5. It loads every shard. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { askAll, LISTINGS_AT_ONCE_MAX } from "../coordinators/askShards.ts"
import { summarize } from "../groups/state/describe.ts"
import { define } from "../requests/Definition.ts"
import { amendInTurns } from "../requests/Guard.ts"
import { ListGroups } from "../schema/messages/groups.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { GroupCoordinator } from "../services/coordinators.ts"

const filterOf = (wanted: ReadonlyArray<string>): (name: string) => boolean => {
  const names = new Set(wanted.map((name) => name.trim().toLowerCase()))
  return (name) => names.size === 0 || names.has(name.toLowerCase())
}

export default define(ListGroups, {
  guard: (request, gate) => {
    const { rights } = gate
    if (rights.has("Describe", "Cluster")) return gate.pass(request)
    return amendInTurns(gate.pass(request), function*(body) {
      const groups = yield* gate.keeping(body.groups, ({ groupId }) => rights.has("Describe", "Group", groupId))
      return { ...body, groups }
    })
  },
  refuse: (_, errorCode) => ({ errorCode, groups: [] }),
  isAdministrative: true,
  serve: Effect.map(
    Effect.all([GroupCoordinator, Semaphore.make(LISTINGS_AT_ONCE_MAX)]),
    ([coordinator, turn]) => (request) => {
      const [hasState, hasType] = [filterOf(request.statesFilter), filterOf(request.typesFilter)]
      const gathering = askAll(coordinator, (shard) =>
        Array.from(shard.groups.values(), summarize)
          .filter(({ groupState, groupType }) => hasState(groupState) && hasType(groupType)))
      return Effect.match(turn.withPermit(gathering), {
        onFailure: ({ errorCode }) => ({ errorCode, groups: [] }),
        onSuccess: (groups) => ({ errorCode: ErrorCode.None, groups })
      })
    }
  )
})
