/**
 * The phases of a classic group, and the deadlines that move it on.
 *
 *   Empty or Stable ─▶ PreparingRebalance ─▶ CompletingRebalance ─▶ Stable
 *                      (waits for joins)     (waits for the leader's assignments)
 */
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { because, type ClassicGroup, type ClassicMember, type Group, howSessionEnded } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import {
  answerJoin,
  answerSync,
  electProtocol,
  generationFor,
  longestRebalanceTimeoutMs,
  NO_BYTES,
  refuseWaits,
  storedForm
} from "./members.ts"

/** Takes a member out. The caller then calls `rebalance`, once for all that it took. */
export const removeMember = (classic: ClassicGroup, member: ClassicMember): void => {
  refuseWaits(member, ErrorCode.UnknownMemberId)
  classic.members.delete(member.memberId)
  classic.unsynced.delete(member.memberId)
  if (classic.leaderId === member.memberId) classic.leaderId = classic.members.keys().next().value ?? null
}

const expel = (shard: Shard, group: Group, member: ClassicMember, deed: string): void => {
  shard.explain(group.id, because(member.memberId, deed))
  removeMember(group.classic, member)
}

export const recordClassic = (shard: Shard, group: Group, assignmentOf?: (member: ClassicMember) => Uint8Array): void =>
  shard.record({
    _tag: "ClassicGroup",
    groupId: group.id,
    value: storedForm(group.classic, shard.timestamp, assignmentOf)
  })

const beginGeneration = (shard: Shard, group: Group): void => {
  const { classic } = group
  classic.gathering = undefined
  // A static member keeps its place until its session ends, so that it can restart in peace.
  for (const member of classic.members.values()) {
    if (member.joining !== undefined || member.instanceId !== null) continue
    expel(shard, group, member, "did not join again within the rebalance timeout")
  }
  if (classic.members.size === 0) {
    classic.generation++
    classic.protocolName = null
    classic.deadline = Infinity
    return recordClassic(shard, group)
  }

  const members = [...classic.members.values()]
  const joined = members.filter((member) => member.joining !== undefined)
  // With nobody to lead, the next join or the end of a session moves the group on.
  classic.deadline = Infinity
  if (joined.length === 0) return

  classic.generation++
  classic.state = "CompletingRebalance"
  classic.protocolName = electProtocol(classic)
  classic.leaderId = (joined.find((member) => member.memberId === classic.leaderId) ?? joined[0]).memberId
  classic.deadline = shard.alarm(group, shard.now + longestRebalanceTimeoutMs(classic))
  for (const member of members) {
    if (member.joining !== undefined) shard.renew(group, member.session, member.sessionTimeoutMs)
    answerJoin(member, generationFor(classic, member.memberId))
    member.isNew = false
    classic.unsynced.add(member.memberId)
  }
}

/** Ends the wait for joins, if nobody is left to wait for. */
export const completeJoinsIfReady = (shard: Shard, group: Group): void => {
  const { gathering, members, pending, state } = group.classic
  if (state !== "PreparingRebalance" || gathering !== undefined || pending.size > 0) return
  for (const member of members.values()) if (member.joining === undefined) return
  beginGeneration(shard, group)
}

/** Gives a group that was empty a while to gather, so that members who start together rebalance once. */
const gather = (shard: Shard, group: Group, until: number): void => {
  const delayMs = shard.world.settings["group.initial.rebalance.delay.ms"]
  if (delayMs === 0) return beginGeneration(shard, group)
  group.classic.gathering = { until, size: group.classic.members.size }
  group.classic.deadline = shard.alarm(group, Math.min(shard.now + delayMs, until))
}

const endJoinWait = (shard: Shard, group: Group): void => {
  const { gathering, members } = group.classic
  const isGrowing = gathering !== undefined && members.size > gathering.size && shard.now < gathering.until
  if (isGrowing) gather(shard, group, gathering.until)
  else beginGeneration(shard, group)
}

/** Starts a rebalance, or lets the one under way take account of a change. */
export const rebalance = (shard: Shard, group: Group): void => {
  const { classic } = group
  const { state } = classic
  classic.state = "PreparingRebalance"
  classic.unsynced.clear()
  if (state !== "PreparingRebalance" || classic.deadline === Infinity) {
    classic.deadline = shard.alarm(group, shard.now + longestRebalanceTimeoutMs(classic))
  }
  if (state === "Empty") {
    const delayMs = shard.world.settings["group.initial.rebalance.delay.ms"]
    return gather(shard, group, Math.max(classic.deadline, shard.now + delayMs))
  }
  if (state === "CompletingRebalance") {
    for (const member of classic.members.values()) {
      if (member.syncing !== undefined) shard.renew(group, member.session, member.sessionTimeoutMs)
      answerSync(member, { errorCode: ErrorCode.RebalanceInProgress })
      member.assignment = NO_BYTES
    }
  }
  completeJoinsIfReady(shard, group)
}

/** A member that waits for an answer cannot heartbeat, so it is spared. A new one has a long deadline instead. */
const isSpared = ({ isNew, joining, session, syncing }: ClassicMember): boolean =>
  !isNew && !session.isAbandoned && (joining !== undefined || syncing !== undefined)

/** Acts on every deadline up to `due`, and sets the alarm for the others. */
export const expireClassic = (shard: Shard, group: Group, due: number): void => {
  const { classic } = group
  const sizeBefore = classic.members.size
  const isPhaseOver = classic.deadline <= due
  for (const [memberId, { deadline }] of classic.pending) {
    if (deadline <= due) classic.pending.delete(memberId)
    else shard.alarm(group, deadline)
  }
  for (const member of classic.members.values()) {
    if (isPhaseOver && classic.unsynced.has(member.memberId)) {
      expel(shard, group, member, "did not ask for its assignment within the rebalance timeout")
    } else if (member.session.deadline > due) shard.alarm(group, member.session.deadline)
    // Its session starts again with its answer.
    else if (!isSpared(member)) expel(shard, group, member, howSessionEnded(member.session))
  }

  if (isPhaseOver && classic.state === "PreparingRebalance") return endJoinWait(shard, group)
  classic.deadline = isPhaseOver ? Infinity : shard.alarm(group, classic.deadline)
  if (classic.members.size < sizeBefore) rebalance(shard, group)
  else completeJoinsIfReady(shard, group)
}
