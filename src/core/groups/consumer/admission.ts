/** Everything that can refuse a ConsumerGroupHeartbeat. Nothing here changes state. */
import type { ConsumerGroupHeartbeat } from "../../../schema/messages/groups/ConsumerGroupHeartbeat.ts"
import type { RequestOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../../schema/wire/Refusal.ts"
import { type ConsumerGroup, hasMembers } from "../Group.ts"
import { ID_LENGTH_MAX, MEMBERS_MAX, SUBSCRIBED_TOPICS_MAX } from "../limits.ts"
import type { Shard } from "../Shard.ts"
import { isSubset } from "./reconcile.ts"

export type HeartbeatRequest = RequestOf<typeof ConsumerGroupHeartbeat>

/** Member epochs that are commands. */
export const Epoch = {
  Join: 0,
  Leave: -1,
  /** A static member is restarting, and its partitions wait for it. */
  StepAway: -2
} as const

const faultInJoin = (request: HeartbeatRequest): string | undefined => {
  if (request.rebalanceTimeoutMs < 0) return "A joining member must give its rebalance timeout."
  if (request.topicPartitions?.length !== 0) return "A joining member must give an empty list of partitions."
  if (request.subscribedTopicNames === null && request.subscribedTopicRegex === null) {
    return "A joining member must give topic names or a pattern."
  }
  return undefined
}

const faultIn = (request: HeartbeatRequest, version: number): string | undefined => {
  const { groupId, instanceId, memberEpoch, memberId, rackId, subscribedTopicNames } = request
  // In version 0 the broker names a joining member.
  const needsId = version > 0 || memberEpoch !== Epoch.Join
  const ids = {
    "member id": needsId ? memberId : memberId || null,
    "group id": groupId,
    "instance id": instanceId,
    "rack id": rackId
  }
  for (const [name, id] of Object.entries(ids)) {
    if (id?.trim() === "") return `The ${name} is empty.`
    if (id !== null && id.length > ID_LENGTH_MAX) return `The ${name} is over ${ID_LENGTH_MAX} characters.`
  }
  if ((subscribedTopicNames?.length ?? 0) > SUBSCRIBED_TOPICS_MAX) {
    return `A member may name at most ${SUBSCRIBED_TOPICS_MAX} topics.`
  }
  if (memberEpoch < Epoch.StepAway) return `${memberEpoch} is not a member epoch.`
  if (memberEpoch === Epoch.StepAway && instanceId === null) return "Only a static member can leave for a while."
  return memberEpoch === Epoch.Join ? faultInJoin(request) : undefined
}

const checkJoin = (shard: Shard, consumer: ConsumerGroup, request: HeartbeatRequest): Refusal | undefined => {
  const { instanceId, memberId } = request
  const holderId = instanceId === null ? undefined : consumer.membersByInstance.get(instanceId)
  if (holderId !== undefined && holderId !== memberId && consumer.progress.get(holderId)?.epoch !== Epoch.StepAway) {
    return refusal(ErrorCode.UnreleasedInstanceId, `Instance id ${instanceId} is still held by member ${holderId}.`)
  }
  const sizeMax = Math.min(shard.world.settings["group.consumer.max.size"], MEMBERS_MAX)
  if (consumer.members.size >= sizeMax && !consumer.members.has(holderId ?? memberId)) {
    return refusal(ErrorCode.GroupMaxSizeReached, `The group is full, with ${sizeMax} members.`)
  }
  return undefined
}

const checkMember = (consumer: ConsumerGroup, request: HeartbeatRequest): Refusal | undefined => {
  const { groupId, instanceId, memberEpoch, memberId, topicPartitions: owned } = request
  const holderId = instanceId === null ? memberId : consumer.membersByInstance.get(instanceId)
  const progress = holderId === undefined ? undefined : consumer.progress.get(holderId)
  if (progress === undefined) return refusal(ErrorCode.UnknownMemberId, `Group ${groupId} has no member ${memberId}.`)
  if (holderId !== memberId) {
    return refusal(ErrorCode.FencedInstanceId, `Instance id ${instanceId} now belongs to member ${holderId}.`)
  }
  if (memberEpoch < 0 || memberEpoch === progress.epoch) return undefined
  // The answer that raised its epoch may have been lost. That does no harm if it holds only what it should.
  const missedAnswer = memberEpoch === progress.previousEpoch && memberEpoch < progress.epoch
  if (missedAnswer && owned !== null && isSubset(owned, progress.assigned)) return undefined
  return refusal(
    ErrorCode.FencedMemberEpoch,
    `The member's epoch is ${progress.epoch}, not ${memberEpoch}. It must give up its partitions and join again.`
  )
}

export const checkHeartbeat = (shard: Shard, request: HeartbeatRequest, version: number): Refusal | undefined => {
  const { groupId, memberEpoch, serverAssignor } = request
  const fault = faultIn(request, version)
  if (fault !== undefined) return refusal(ErrorCode.InvalidRequest, fault)
  const offered: ReadonlyArray<string> = shard.world.settings["group.consumer.assignors"]
  if (serverAssignor !== null && !offered.includes(serverAssignor)) {
    return refusal(
      ErrorCode.UnsupportedAssignor,
      `There is no assignor ${serverAssignor}. Use ${offered.join(" or ")}.`
    )
  }

  const group = shard.groups.get(groupId)
  if (group?.consumer !== undefined) {
    return memberEpoch === Epoch.Join ? checkJoin(shard, group.consumer, request) : checkMember(group.consumer, request)
  }
  if (group !== undefined && hasMembers(group)) {
    return refusal(
      ErrorCode.GroupIdNotFound,
      `Group ${groupId} has members on the classic protocol. Stop them all before using group.protocol=consumer.`
    )
  }
  return memberEpoch === Epoch.Join
    ? undefined
    : refusal(ErrorCode.GroupIdNotFound, `There is no consumer group ${groupId}.`)
}
