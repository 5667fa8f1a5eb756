/** LeaveGroup: members leave by themselves, or an administrator removes them, from a group of either protocol. */
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { identify, type MemberIdentity, memberOfInstance } from "./classic/members.ts"
import { completeJoinsIfReady, rebalance, removeMember } from "./classic/rebalance.ts"
import { eraseMember, reviseEpoch } from "./consumer/membership.ts"
import { because, type ConsumerGroup, type Group } from "./Group.ts"
import type { Shard } from "./Shard.ts"

interface Leaver extends MemberIdentity {
  readonly reason?: string | null
}

const leaveClassic = (shard: Shard, { classic, id }: Group, who: Leaver): ErrorCode => {
  if (classic.pending.delete(who.memberId)) return ErrorCode.None
  const member = who.memberId === "" && who.instanceId !== null
    ? memberOfInstance(classic, who.instanceId) ?? ErrorCode.UnknownMemberId
    : identify(classic, who)
  if (typeof member === "number") return member
  shard.explain(id, because(member.memberId, "left", who.reason))
  removeMember(classic, member)
  return ErrorCode.None
}

const findConsumer = (consumer: ConsumerGroup, { instanceId, memberId }: MemberIdentity): string | ErrorCode => {
  const found = instanceId === null ? memberId : consumer.membersByInstance.get(instanceId)
  if (found === undefined || !consumer.members.has(found)) return ErrorCode.UnknownMemberId
  return memberId === "" || memberId === found ? found : ErrorCode.FencedInstanceId
}

/** Gives an outcome for each member, in order. */
export const leaveGroup = (shard: Shard, groupId: string, leaving: ReadonlyArray<Leaver>): Array<ErrorCode> => {
  const group = shard.touch(groupId)
  const { classic, consumer } = group
  if (consumer !== undefined) {
    const outcomes = leaving.map((who) => {
      const memberId = findConsumer(consumer, who)
      if (typeof memberId === "number") return memberId
      shard.explain(groupId, because(memberId, "left", who.reason))
      eraseMember(shard, groupId, consumer, memberId)
      return ErrorCode.None
    })
    if (outcomes.includes(ErrorCode.None)) reviseEpoch(shard, groupId, consumer, true)
    return outcomes
  }
  const sizeBefore = classic.members.size
  const outcomes = leaving.map((who) => leaveClassic(shard, group, who))
  if (classic.members.size < sizeBefore) rebalance(shard, group)
  else completeJoinsIfReady(shard, group)
  return outcomes
}
