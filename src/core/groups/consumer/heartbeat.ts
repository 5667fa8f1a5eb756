/** ConsumerGroupHeartbeat: each one updates its member, then the group's epoch, the target, and the member's progress. */
import { isDeepStrictEqual } from "node:util"
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import type { ConsumerGroupHeartbeat } from "../../../schema/messages/groups/ConsumerGroupHeartbeat.ts"
import type { ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { refusal } from "../../../schema/wire/Refusal.ts"
import { recordBytes } from "../footprint.ts"
import type { Caller, ConsumerGroup, Group } from "../Group.ts"
import { because } from "../reasons.ts"
import { eraseMembership } from "../removal.ts"
import type { Shard } from "../Shard.ts"
import { checkHeartbeat, Epoch, type HeartbeatRequest } from "./admission.ts"
import { dismiss, eraseMember, FIRST_EPOCH, reviseEpoch } from "./membership.ts"
import { isSubset, MemberState, NO_PROGRESS, reconcile } from "./reconcile.ts"
import { reviseTarget } from "./target.ts"

type HeartbeatResponse = ResponseOf<typeof ConsumerGroupHeartbeat>

/** Matching a pattern against every topic is too slow for a decision. The caller does it, and asks again. */
export interface Unmatched {
  readonly unmatchedPattern: string
}

export interface Matched {
  readonly pattern: string
  /** Sorted. */
  readonly topicNames: ReadonlyArray<string>
  readonly topicsVersion: number
}

const NO_ROOM = refusal(
  ErrorCode.GroupMaxSizeReached,
  "The broker holds as many groups, or as much for them, as it may."
)

const describeMember = (
  former: Stored<"Member"> | undefined,
  request: HeartbeatRequest,
  caller: Caller
): Stored<"Member"> => ({
  instanceId: request.instanceId ?? former?.instanceId ?? null,
  rackId: request.rackId ?? former?.rackId ?? null,
  clientId: caller.clientId,
  clientHost: caller.clientHost,
  topicNames: request.subscribedTopicNames
    ? [...new Set(request.subscribedTopicNames)].sort()
    : former?.topicNames ?? [],
  pattern: request.subscribedTopicRegex ?? former?.pattern ?? "",
  rebalanceTimeoutMs: request.rebalanceTimeoutMs < 0 ? former?.rebalanceTimeoutMs ?? -1 : request.rebalanceTimeoutMs,
  assignor: request.serverAssignor ?? former?.assignor ?? null
})

const wantsTheSame = (former: Stored<"Member"> | undefined, member: Stored<"Member">): boolean =>
  former?.pattern === member.pattern && former.assignor === member.assignor
  && isDeepStrictEqual(former.topicNames, member.topicNames)

const leave = (shard: Shard, group: Group, consumer: ConsumerGroup, request: HeartbeatRequest): HeartbeatResponse => {
  const { groupId, memberEpoch, memberId } = request
  if (memberEpoch === Epoch.Leave) {
    shard.explain(groupId, because(memberId, "left"))
    dismiss(shard, group, consumer, [memberId])
  } else {
    const progress = consumer.progress.get(memberId)!
    // Its successor starts from epoch 0, and must count as having held them all along.
    const assigned = progress.assigned.map((held) => ({ ...held, epochs: held.partitions.map(() => Epoch.Join) }))
    shard.record({
      _tag: "Progress",
      groupId,
      memberId,
      value: { ...progress, epoch: memberEpoch, assigned, revoking: [] }
    })
    consumer.revocationDeadlines.delete(memberId)
  }
  return { errorCode: ErrorCode.None, memberId, memberEpoch }
}

const becomeConsumerGroup = (shard: Shard, group: Group): ConsumerGroup => {
  eraseMembership(shard, group)
  shard.record({ _tag: "GroupEpoch", groupId: group.id, value: { epoch: FIRST_EPOCH, topicsHash: 0 } })
  return group.consumer!
}

/** A static member is back under a new id, and takes over its partitions with no rebalance. */
const inherit = (shard: Shard, groupId: string, consumer: ConsumerGroup, formerId: string, memberId: string): void => {
  const target = consumer.targets.get(formerId) ?? { topics: [] }
  const progress = { ...consumer.progress.get(formerId)!, epoch: Epoch.Join, previousEpoch: Epoch.Join }
  eraseMember(shard, groupId, consumer, formerId)
  shard.record({ _tag: "Target", groupId, memberId, value: target })
  shard.record({ _tag: "Progress", groupId, memberId, value: progress })
}

/** Returns whether the pattern's topics have changed. */
const takeMatch = (shard: Shard, groupId: string, consumer: ConsumerGroup, matched: Matched): boolean => {
  const { pattern, topicNames, topicsVersion: version } = matched
  if (version < (consumer.patternVersions.get(pattern) ?? -1)) return false
  consumer.patternVersions.set(pattern, version)
  if (isDeepStrictEqual(consumer.patterns.get(pattern)?.topicNames, topicNames)) return false
  shard.record({ _tag: "Pattern", groupId, pattern, value: { topicNames, version, resolvedAtMs: shard.timestamp } })
  return true
}

/** Takes the member's next step, and returns the partitions to tell it of, or null if it knows them. */
const step = (
  shard: Shard,
  group: Group,
  consumer: ConsumerGroup,
  memberId: string,
  request: HeartbeatRequest
): Pick<HeartbeatResponse, "memberEpoch" | "assignment"> => {
  const stored = consumer.progress.get(memberId)
  const before = stored ?? NO_PROGRESS
  const after = reconcile(consumer, memberId, before, request.topicPartitions)
  if (after !== stored && !isDeepStrictEqual(after, stored)) {
    shard.record({ _tag: "Progress", groupId: group.id, memberId, value: after })
    const deadline = shard.now + consumer.members.get(memberId)!.rebalanceTimeoutMs
    if (after.state === MemberState.Revoking) consumer.revocationDeadlines.set(memberId, shard.alarm(group, deadline))
    else consumer.revocationDeadlines.delete(memberId)
  }

  // A member sends every field when it joins, and after any error, when it may have missed an answer.
  const isFullRequest = request.rebalanceTimeoutMs >= 0 && request.topicPartitions !== null
    && (request.subscribedTopicNames !== null || request.subscribedTopicRegex !== null)
  const isUnchanged = after === before
    || before.assigned.length === after.assigned.length && isSubset(before.assigned, after.assigned) &&
      isSubset(after.assigned, before.assigned)
  const isKnown = isUnchanged && !isFullRequest && request.memberEpoch === before.epoch
  return { memberEpoch: after.epoch, assignment: isKnown ? null : { topicPartitions: after.assigned } }
}

export const consumerHeartbeat = (
  shard: Shard,
  request: HeartbeatRequest,
  caller: Caller,
  matched?: Matched
): HeartbeatResponse | Unmatched => {
  const refused = checkHeartbeat(shard, request, caller.version)
  if (refused !== undefined) return refused
  const { groupId, instanceId } = request
  const known = shard.groups.get(groupId)?.consumer
  if (request.memberEpoch < 0) return leave(shard, shard.touch(groupId), known!, request)

  const memberId = request.memberId || Buffer.from(shard.world.randomId()).toString("base64url")
  const formerId = (instanceId === null ? undefined : known?.membersByInstance.get(instanceId)) ?? memberId
  const former = known?.members.get(formerId)
  const member = describeMember(former, request, caller)
  const record = { _tag: "Member", groupId, memberId, value: member } as const
  const isNews = formerId !== memberId || !isDeepStrictEqual(former, member)
  const growth = isNews ? recordBytes(record) - recordBytes({ ...record, value: former ?? null }) : 0
  if (growth > 0 && !shard.hasRoom(groupId, growth)) return NO_ROOM
  const { pattern } = member
  if (pattern && matched?.pattern !== pattern && known?.patternVersions.get(pattern) !== shard.world.topicsVersion) {
    return { unmatchedPattern: pattern }
  }

  const group = shard.touch(groupId)
  const consumer = known ?? becomeConsumerGroup(shard, group)
  if (formerId !== memberId) inherit(shard, groupId, consumer, formerId, memberId)
  if (isNews) shard.record(record)
  const hasNewMatch = matched?.pattern === pattern && takeMatch(shard, groupId, consumer, matched)
  const wantsOther = isNews && !wantsTheSame(former, member)
  const deed = former === undefined ? `joined from ${caller.clientHost}` : "changed its subscription or assignor"
  if (wantsOther) shard.explain(groupId, because(memberId, deed))
  else if (hasNewMatch) shard.explain(groupId, "other topics now match a pattern that it subscribes to")
  reviseEpoch(shard, groupId, consumer, hasNewMatch || wantsOther)
  reviseTarget(shard, groupId, consumer)

  const settings = shard.world.settingsOf(groupId)
  const session = consumer.sessions.get(memberId) ?? { deadline: 0 }
  consumer.sessions.set(memberId, shard.renew(group, session, settings["consumer.session.timeout.ms"], caller))
  return {
    errorCode: ErrorCode.None,
    memberId,
    heartbeatIntervalMs: settings["consumer.heartbeat.interval.ms"],
    ...step(shard, group, consumer, memberId, request)
  }
}
