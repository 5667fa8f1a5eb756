/** Who may join, describe and delete groups. */
import * as Effect from "effect/Effect"
import { amendInTurns, DENIED, type Gate, type Guard, guard } from "../../requests/Guard.ts"
import { mapping, type Steps } from "../../runtime/Steps.ts"
import { CONSUMER_PROTOCOL_TYPE, sharesOf, topicsOfSubscription } from "../../schema/consumerProtocol.ts"
import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  DeleteGroups,
  DescribeGroups,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  ListGroups,
  SyncGroup
} from "../../schema/messages/groups.ts"
import type { Api, ResponseOf } from "../../schema/wire/Api.ts"

type ClassicGroup = ResponseOf<typeof DescribeGroups>["groups"][number]
type ConsumerGroup = ResponseOf<typeof ConsumerGroupDescribe>["groups"][number]
type Sees = (topic: string) => boolean

const TRANSACTION_KEY_TYPE = 1
const KEY_LISTS_SINCE = 4
const NO_BYTES = new Uint8Array(0)

const forMembers = (api: typeof JoinGroup | typeof SyncGroup | typeof Heartbeat | typeof LeaveGroup): Guard =>
  guard(
    api,
    (request, gate) =>
      gate.rights.may("Read", "Group", request.groupId) ? gate.pass(request) : gate.refuse(request, DENIED.Group)
  )

const findCoordinator = guard(FindCoordinator, (request, gate) => {
  const type = request.keyType === TRANSACTION_KEY_TYPE ? "TransactionalId" : "Group"
  const isAllowed = (key: string): boolean => gate.rights.may("Describe", type, key)
  if (gate.call.version >= KEY_LISTS_SINCE) return gate.passAllowed(request, "coordinatorKeys", DENIED[type], isAllowed)
  return isAllowed(request.key) ? gate.pass(request) : gate.refuse(request, DENIED[type])
})

/** A member that reads an unseen topic is shown as it is during a rebalance: with no subscription and no assignment. */
const classicAsSeen = (group: ClassicGroup, sees: Sees): ClassicGroup =>
  group.protocolType !== CONSUMER_PROTOCOL_TYPE ? group : {
    ...group,
    members: group.members?.map((member) => {
      const isSeen = sharesOf(CONSUMER_PROTOCOL_TYPE, member.assignment).every(({ topic }) => sees(topic))
        && (topicsOfSubscription(member.metadata) ?? []).every(sees)
      return isSeen ? member : { ...member, metadata: NO_BYTES, assignment: NO_BYTES }
    })
  }

const consumerAsSeen = (group: ConsumerGroup, sees: Sees): ConsumerGroup => {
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

/** Members mostly read the same topics, so each is asked about once. */
const asSeen = <G>(
  groups: ReadonlyArray<G>,
  redact: (group: G, sees: Sees) => G,
  { rights, sees }: Pick<Gate<Api>, "rights" | "sees">
): Steps<Array<G>> => {
  const verdicts = new Map<string, boolean>()
  let cost = 0
  const seesAgain: Sees = (topic) => {
    cost += verdicts.has(topic) ? 1 : rights.cost
    if (!verdicts.has(topic)) verdicts.set(topic, sees(topic))
    return verdicts.get(topic)!
  }
  return mapping(groups, (group) => {
    cost = 1
    return redact(group, seesAgain)
  }, () => cost)
}

export const groupGuards: ReadonlyArray<Guard> = [
  findCoordinator,
  forMembers(JoinGroup),
  forMembers(SyncGroup),
  forMembers(Heartbeat),
  forMembers(LeaveGroup),

  // Its endpoint leaves unseen topics out of what a pattern matches.
  guard(ConsumerGroupHeartbeat, (request, gate) => {
    if (!gate.rights.may("Read", "Group", request.groupId)) return gate.refuse(request, DENIED.Group)
    return Effect.flatMap(
      gate.sift(request.subscribedTopicNames ?? [], (name) => gate.mayOnTopic("Describe", { name })),
      ({ denied }) => denied.length === 0 ? gate.pass(request) : gate.refuse(request, DENIED.Topic)
    )
  }),

  guard(DescribeGroups, (request, gate) =>
    amendInTurns(
      gate.passAllowed(request, "groupIds", DENIED.Group, (id) => gate.rights.may("Describe", "Group", id)),
      function*({ groups }) {
        return { groups: yield* asSeen(groups, classicAsSeen, gate) }
      }
    )),

  guard(ConsumerGroupDescribe, (request, gate) =>
    amendInTurns(
      gate.passAllowed(request, "groupIds", DENIED.Group, (id) => gate.rights.may("Describe", "Group", id)),
      function*({ groups }) {
        return { groups: yield* asSeen(groups, consumerAsSeen, gate) }
      }
    )),

  guard(ListGroups, (request, gate) => {
    const { rights } = gate
    if (rights.has("Describe", "Cluster")) return gate.pass(request)
    return amendInTurns(gate.pass(request), function*(body) {
      const groups = yield* gate.keeping(body.groups, ({ groupId }) => rights.has("Describe", "Group", groupId))
      return { ...body, groups }
    })
  }),

  guard(
    DeleteGroups,
    (request, gate) =>
      gate.passAllowed(request, "groupIds", DENIED.Group, (id) => gate.rights.may("Delete", "Group", id))
  )
]
