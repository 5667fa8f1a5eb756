/** ListGroups 0-5. It loads every shard. */
import * as Effect from "effect/Effect"
import { summarize } from "../../core/groups/describe.ts"
import { ListGroups } from "../../schema/messages/groups/ListGroups.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { parked } from "../../services/network/Router.ts"
import { askAll } from "../askShards.ts"
import { endpoint } from "../Endpoint.ts"

const filterOf = (wanted: ReadonlyArray<string>): (name: string) => boolean => {
  const names = new Set(wanted.map((name) => name.trim().toLowerCase()))
  return (name) => names.size === 0 || names.has(name.toLowerCase())
}

export const listGroupsEndpoint = endpoint(
  ListGroups,
  GroupCoordinator.useSync((coordinator) => Effect.fnUntraced(function*(request) {
    const [hasState, hasType] = [filterOf(request.statesFilter), filterOf(request.typesFilter)]
    const gathering = yield* askAll(coordinator, (shard) => Array.from(shard.groups.values(), summarize))
    return parked(Effect.match(gathering, {
      onFailure: ({ errorCode }) => ({ errorCode, groups: [] }),
      onSuccess: (groups) => ({
        errorCode: ErrorCode.None,
        groups: groups.filter(({ groupState, groupType }) => hasState(groupState) && hasType(groupType))
      })
    }))
  }))
)
