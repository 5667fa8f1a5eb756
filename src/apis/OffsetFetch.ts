/** OffsetFetch 1-10. */
import * as Effect from "effect/Effect"
import { makeAsk } from "../groups/ask.ts"
import { fetchOffsets, type GroupOffsets, type GroupQuery, noOffset } from "../groups/state/offsets/stored.ts"
import { endpoint } from "../requests/Call.ts"
import { confirmLeadership } from "../requests/partitions.ts"
import { gathering } from "../requests/repeats.ts"
import { mapping } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { OffsetFetch } from "../schema/messages/groups.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Cluster } from "../services/Cluster.ts"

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
  Effect.map(Effect.all([makeAsk, Cluster]), ([ask, cluster]) => Effect.fnUntraced(function*(request, { version }) {
    const isList = version >= GROUP_LISTS_SINCE
    const asked = isList ? request.groups : [{ ...request, memberId: null, memberEpoch: -1 }]
    const mentions = yield* inTurns(gathering<GroupQuery, string>(asked, ({ groupId }) => groupId))
    const queryOf = (groupId: string): GroupQuery => mentions.get(groupId)!.at(-1)!
    const groups = (yield* confirmLeadership(cluster))
      ? yield* ask.each(
        [...mentions.keys()],
        (shard, groupId) => fetchOffsets(shard, queryOf(groupId), version, request.requireStable),
        ({ errorCode }, groupId) => refuse(queryOf(groupId), errorCode, version)
      )
      : yield* inTurns(mapping(mentions.keys(), (id) => refuse(queryOf(id), ErrorCode.NotCoordinator, version)))
    return isList ? { groups } : groups[0]
  }))
)
