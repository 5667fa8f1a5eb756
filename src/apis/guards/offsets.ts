/** Who may commit, read and delete a group's offsets. Each needs a right on the group and one on the topic. */
import * as Effect from "effect/Effect"
import { noOffset } from "../../groups/state/offsets/stored.ts"
import { amendInTurns, DENIED, type Gate, type Guard, guard, sifting } from "../../requests/Guard.ts"
import { mapping, type Steps } from "../../runtime/Steps.ts"
import { inTurns } from "../../runtime/turns.ts"
import { OffsetCommit, OffsetDelete, OffsetFetch } from "../../schema/messages/groups.ts"
import type { RequestOf, ResponseOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

type Query = Pick<RequestOf<typeof OffsetFetch>, "groupId" | "topics">
type Found = Pick<ResponseOf<typeof OffsetFetch>, "errorCode" | "topics">

interface Narrowed<Q> {
  readonly query: Q
  readonly completing: <F extends Found>(found: F) => Steps<F>
}

const GROUP_ERRORS_SINCE = 2
const GROUP_LISTS_SINCE = 8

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

const offsetFetch = guard(OffsetFetch, (request, gate) => {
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
})

export const offsetGuards: ReadonlyArray<Guard> = [
  offsetFetch,

  guard(OffsetCommit, (request, gate) =>
    gate.rights.may("Read", "Group", request.groupId)
      ? gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Read", topic))
      : gate.refuse(request, DENIED.Group)),

  guard(OffsetDelete, (request, gate) =>
    gate.rights.may("Delete", "Group", request.groupId)
      ? gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Read", topic))
      : gate.refuse(request, DENIED.Group))
]
