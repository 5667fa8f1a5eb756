/** OffsetFetch 1–10. */
import * as Effect from "effect/Effect"
import { makeAsk } from "../groups/ask.ts"
import { fetchOffsets, type GroupOffsets, type GroupQuery, noOffset } from "../groups/state/offsets/stored.ts"
import { define } from "../requests/Definition.ts"
import { amendInTurns, DENIED, type Gate, type Guard, sifting } from "../requests/Guard.ts"
import { answered } from "../requests/parking.ts"
import { confirmLeadership } from "../requests/partitions.ts"
import { eachIndex, type Refuse } from "../requests/refuse.ts"
import { gathering } from "../requests/repeats.ts"
import { mapping, type Steps } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { OffsetFetch } from "../schema/messages/groups.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Cluster } from "../services/Cluster.ts"

type Query = Pick<RequestOf<typeof OffsetFetch>, "groupId" | "topics">
type Found = Pick<ResponseOf<typeof OffsetFetch>, "errorCode" | "topics">

interface Narrowed<Q> {
  readonly query: Q
  readonly completing: <F extends Found>(found: F) => Steps<F>
}

const GROUP_ERRORS_SINCE = 2
const GROUP_LISTS_SINCE = 8

const refuseGroup = ({ groupId, topics }: GroupQuery, errorCode: ErrorCode, version: number): GroupOffsets => ({
  groupId,
  errorCode,
  topics: version >= GROUP_ERRORS_SINCE ? [] : (topics ?? []).map(({ name, partitionIndexes }) => ({
    name,
    partitions: partitionIndexes.map((index) => noOffset(index, errorCode))
  }))
})

/** Takes the unseen topics out of a query, and gives the way to complete its answer. */
function* narrowing<Q extends Query>(query: Q, gate: Gate<typeof OffsetFetch>): Steps<Narrowed<Q>> {
  const isAllowed = (topic: NonNullable<Query["topics"]>[number]): boolean => gate.mayOnTopic("Describe", topic)
  const { allowed, denied } = yield* sifting(query.topics ?? [], isAllowed, gate.rights.cost)
  const refused = yield* mapping(denied, (topic) => ({
    ...topic,
    partitions: topic.partitionIndexes.map((index) => noOffset(index, DENIED.Topic))
  }))
  yield 1
  return {
    query: { ...query, topics: query.topics && allowed },
    *completing<F extends Found>(found: F): Steps<F> {
      const { errorCode = ErrorCode.None, topics = [] } = found
      yield 1
      if (query.topics === null) {
        return { ...found, topics: yield* gate.keeping(topics, ({ name = "" }) => gate.sees(name)) }
      }
      return errorCode === ErrorCode.None ? { ...found, topics: [...topics, ...refused] } : found
    }
  }
}

function* narrowingEach<Q extends Query>(queries: ReadonlyArray<Q>, gate: Gate<typeof OffsetFetch>) {
  const byGroup = new Map<string, Narrowed<Q>>()
  for (const query of queries) byGroup.set(query.groupId, yield* narrowing(query, gate))
  return byGroup
}

const refuse: Refuse<typeof OffsetFetch> = ({ groups, topics }, errorCode) => ({
  errorCode,
  topics: eachIndex(topics, { errorCode, committedOffset: -1, metadata: "" }),
  groups: groups.map(({ groupId }) => ({ groupId, errorCode, topics: [] }))
})

const guard: Guard<typeof OffsetFetch> = (request, gate) => {
  const isAllowed = ({ groupId }: Query): boolean => gate.rights.may("Describe", "Group", groupId)
  if (gate.call.version < GROUP_LISTS_SINCE) {
    if (!isAllowed(request)) {
      return gate.refuse(gate.call.version < GROUP_ERRORS_SINCE ? request : { ...request, topics: [] }, DENIED.Group)
    }
    return Effect.flatMap(
      inTurns(narrowing(request, gate)),
      ({ completing, query }) => amendInTurns(gate.pass(query), completing)
    )
  }
  return gate.passAllowed(
    request,
    "groups",
    DENIED.Group,
    isAllowed,
    (rest) =>
      Effect.flatMap(inTurns(narrowingEach(rest.groups, gate)), (byGroup) =>
        amendInTurns(
          gate.pass({ ...rest, groups: Array.from(byGroup.values(), ({ query }) => query) }),
          function*(body) {
            const groups = []
            for (const found of body.groups ?? []) groups.push(yield* byGroup.get(found.groupId)!.completing(found))
            return { groups }
          }
        ))
  )
}

export default define(OffsetFetch, {
  guard,
  refuse,
  // Its errors are those of a group, so no topic is refused alone.
  veto: (request, { errorCode }) => answered(request, refuse(request.body, errorCode)),
  serve: Effect.map(
    Effect.all([makeAsk, Cluster]),
    ([ask, cluster]) => Effect.fnUntraced(function*(request, { version }) {
      const isList = version >= GROUP_LISTS_SINCE
      const asked = isList ? request.groups : [{ ...request, memberId: null, memberEpoch: -1 }]
      const mentions = yield* inTurns(gathering<GroupQuery, string>(asked, ({ groupId }) => groupId))
      const queryOf = (groupId: string): GroupQuery => mentions.get(groupId)!.at(-1)!
      const groups = (yield* confirmLeadership(cluster))
        ? yield* ask.each(
          [...mentions.keys()],
          (shard, groupId) => fetchOffsets(shard, queryOf(groupId), version, request.requireStable),
          ({ errorCode }, groupId) => refuseGroup(queryOf(groupId), errorCode, version)
        )
        : yield* inTurns(mapping(mentions.keys(), (id) => refuseGroup(queryOf(id), ErrorCode.NotCoordinator, version)))
      return isList ? { groups } : groups[0]
    })
  )
})
