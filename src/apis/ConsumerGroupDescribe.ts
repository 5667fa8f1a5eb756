/** ConsumerGroupDescribe 0–1. */
import * as Effect from "effect/Effect"
import { asSeen, makeAsk, type Sees, withOperations } from "../groups/ask.ts"
import { describeConsumer } from "../groups/state/describe.ts"
import { define } from "../requests/Definition.ts"
import { amendInTurns, DENIED } from "../requests/Guard.ts"
import { ConsumerGroupDescribe } from "../schema/messages/groups.ts"
import type { ResponseOf } from "../schema/wire/Api.ts"

type Group = ResponseOf<typeof ConsumerGroupDescribe>["groups"][number]

const redact = (group: Group, sees: Sees): Group => {
  const { groupId, members = [] } = group
  const isSeen = members.every(({ assignment, targetAssignment }) =>
    [...assignment.topicPartitions, ...targetAssignment.topicPartitions].every(({ topicName }) => sees(topicName))
  )
  if (!isSeen) {
    return { groupId, errorCode: DENIED.Topic, errorMessage: "The group reads a topic that you may not see." }
  }
  return {
    ...group,
    members: members.map((member) => ({ ...member, subscribedTopicNames: member.subscribedTopicNames.filter(sees) }))
  }
}

export default define(ConsumerGroupDescribe, {
  guard: (request, gate) =>
    amendInTurns(
      gate.passAllowed(request, "groupIds", DENIED.Group, (id) => gate.rights.may("Describe", "Group", id)),
      function*({ groups }) {
        return { groups: yield* asSeen(groups, redact, gate) }
      }
    ),
  refuse: ({ groupIds }, errorCode) => ({ groups: groupIds.map((groupId) => ({ groupId, errorCode })) }),
  isAdministrative: true,
  serve: Effect.map(makeAsk, (ask) => Effect.fnUntraced(function*(request, { rights }) {
    const groups = yield* ask.each(
      request.groupIds,
      (shard, groupId) => withOperations(describeConsumer(shard, groupId), request, rights),
      ({ errorCode }, groupId) => ({ groupId, errorCode })
    )
    return { groups }
  }))
})
