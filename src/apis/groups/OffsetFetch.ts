/** OffsetFetch 1-10. */
import * as Effect from "effect/Effect"
import { fetchOffsets, type GroupOffsets, type GroupQuery, noOffset } from "../../core/groups/offsets/fetch.ts"
import { OffsetFetch } from "../../schema/messages/groups/OffsetFetch.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { parked } from "../../services/network/Router.ts"
import { confirmLeadership } from "../confirmLeadership.ts"
import { endpoint } from "../Endpoint.ts"
import { makeAsk } from "./ask.ts"

const GROUP_ERRORS_SINCE = 2
const GROUP_LISTS_SINCE = 8

const refuse = ({ groupId, topics }: GroupQuery, errorCode: ErrorCode, version: number): GroupOffsets => ({
  groupId,
  errorCode,
  topics: version >= GROUP_ERRORS_SINCE ? [] : (topics ?? []).map(({ name, partitionIndexes }) => ({
    name,
    partitions: partitionIndexes.map((index) => noOffset(index, errorCode))
  }))
})

export const offsetFetchEndpoint = endpoint(
  OffsetFetch,
  Effect.map(Effect.all([makeAsk, Cluster]), ([ask, cluster]) => (request, { version }) => {
    const isList = version >= GROUP_LISTS_SINCE
    const asked = isList ? request.groups : [{ ...request, memberId: null, memberEpoch: -1 }]
    const queries = new Map<string, GroupQuery>(asked.map((query) => [query.groupId, query]))
    const asking = ask.each(
      [...queries.keys()],
      (shard, groupId) => fetchOffsets(shard, queries.get(groupId)!, version, request.requireStable),
      ({ errorCode }, groupId) => refuse(queries.get(groupId)!, errorCode, version)
    )
    const answers = Effect.flatMap(
      confirmLeadership(cluster),
      (isConfirmed) =>
        isConfirmed
          ? Effect.flatten(asking)
          : Effect.sync(() => Array.from(queries.values(), (query) => refuse(query, ErrorCode.NotCoordinator, version)))
    )
    return Effect.succeed(parked(Effect.map(answers, (groups) => isList ? { groups } : groups[0])))
  })
)
