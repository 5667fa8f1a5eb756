/** ListGroups 0-5. It loads every shard. */
import * as Effect from "effect/Effect"
import { type GroupSummary, summarize } from "../../core/groups/describe.ts"
import { ListGroups } from "../../schema/messages/groups/ListGroups.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { parked } from "../../services/network/Router.ts"
import { endpoint } from "../Endpoint.ts"

const filterOf = (wanted: ReadonlyArray<string>): (name: string) => boolean => {
  const names = new Set(wanted.map((name) => name.trim().toLowerCase()))
  return (name) => names.size === 0 || names.has(name.toLowerCase())
}

export const listGroupsEndpoint = endpoint(
  ListGroups,
  GroupCoordinator.useSync((coordinator) => Effect.fnUntraced(function*(request) {
    const [hasState, hasType] = [filterOf(request.statesFilter), filterOf(request.typesFilter)]
    const indexes = Array.from({ length: coordinator.shardCount }, (_, index) => index)
    const tickets = yield* Effect.forEach(
      indexes,
      (index) =>
        coordinator.submit<Array<GroupSummary>>(
          index,
          (shard, reply) => reply(Array.from(shard.groups.values(), summarize))
        )
    )
    return parked(Effect.match(Effect.forEach(tickets, ({ answer }) => answer), {
      onFailure: ({ errorCode }) => ({ errorCode, groups: [] }),
      onSuccess: (lists) => ({
        errorCode: ErrorCode.None,
        groups: lists.flat().filter(({ groupState, groupType }) => hasState(groupState) && hasType(groupType))
      })
    }))
  }))
)
