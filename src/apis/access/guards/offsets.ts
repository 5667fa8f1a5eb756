/** Who may commit, read and delete a group's offsets. Each needs a right on the group and one on the topic. */
import { noOffset } from "../../../core/groups/offsets/fetch.ts"
import { OffsetCommit } from "../../../schema/messages/groups/OffsetCommit.ts"
import { OffsetDelete } from "../../../schema/messages/groups/OffsetDelete.ts"
import { OffsetFetch } from "../../../schema/messages/groups/OffsetFetch.ts"
import type { RequestOf, ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { amend, DENIED, type Gate, type Guard, guard } from "../Guard.ts"
import { sift } from "../sift.ts"

type Query = Pick<RequestOf<typeof OffsetFetch>, "groupId" | "topics">
type Found = Pick<ResponseOf<typeof OffsetFetch>, "errorCode" | "topics">

const GROUP_ERRORS_SINCE = 2
const GROUP_LISTS_SINCE = 8

/** Takes the unseen topics out of a query, and gives the way to complete its answer. */
const narrow = <Q extends Query>(query: Q, gate: Gate<typeof OffsetFetch>) => {
  const { allowed, denied } = sift(query.topics ?? [], (topic) => gate.mayOnTopic("Describe", topic))
  const refused = denied.map((topic) => ({
    ...topic,
    partitions: topic.partitionIndexes.map((index) => noOffset(index, DENIED.Topic))
  }))
  return {
    query: { ...query, topics: query.topics && allowed },
    complete: <F extends Found>(found: F): F => {
      const { errorCode = ErrorCode.None, topics = [] } = found
      if (query.topics === null) return { ...found, topics: topics.filter(({ name = "" }) => gate.sees(name)) }
      return errorCode === ErrorCode.None ? { ...found, topics: [...topics, ...refused] } : found
    }
  }
}

const offsetFetch = guard(OffsetFetch, (request, gate) => {
  const isAllowed = ({ groupId }: Query): boolean => gate.rights.may("Describe", "Group", groupId)
  if (gate.call.version < GROUP_LISTS_SINCE) {
    if (!isAllowed(request)) {
      return gate.refuse(gate.call.version < GROUP_ERRORS_SINCE ? request : { ...request, topics: [] }, DENIED.Group)
    }
    const { complete, query } = narrow(request, gate)
    return amend(gate.pass(query), complete)
  }
  return gate.passAllowed(request, "groups", DENIED.Group, isAllowed, (rest) => {
    const byGroup = new Map(rest.groups.map((query) => [query.groupId, narrow(query, gate)]))
    return amend(
      gate.pass({ ...rest, groups: Array.from(byGroup.values(), ({ query }) => query) }),
      ({ groups = [] }) => ({ groups: groups.map((found) => byGroup.get(found.groupId)!.complete(found)) })
    )
  })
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
