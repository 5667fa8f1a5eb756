/** A consumer group's epoch, which rises whenever its assignment may have to change, and the ends of its members. */
import { createHash } from "node:crypto"
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import type { ConsumerGroup, Group } from "../Group.ts"
import { because, howSessionEnded } from "../reasons.ts"
import type { Shard } from "../Shard.ts"

/** A new group's epoch, before its first member raises it. */
export const FIRST_EPOCH = 1
const HASH_BYTES = 6

export const epochOf = (consumer: ConsumerGroup): number => consumer.epoch?.epoch ?? FIRST_EPOCH

export const targetEpochOf = (consumer: ConsumerGroup): number => consumer.targetEpoch?.epoch ?? FIRST_EPOCH

export const topicNamesOf = (consumer: ConsumerGroup, member: Stored<"Member">): ReadonlyArray<string> => {
  const matched = member.pattern ? consumer.patterns.get(member.pattern)?.topicNames : undefined
  return matched === undefined ? member.topicNames : [...new Set([...member.topicNames, ...matched])]
}

export const subscribedTopicNames = (consumer: ConsumerGroup): ReadonlySet<string> => {
  const names = new Set(consumer.subscribersByTopic.keys())
  for (const { topicNames } of consumer.patterns.values()) for (const name of topicNames) names.add(name)
  return names
}

/** Changes when a topic that the group reads is created, grows or is deleted. */
const hashTopics = (shard: Shard, consumer: ConsumerGroup): number => {
  const names = subscribedTopicNames(consumer)
  shard.cost += 2 * names.size
  const lines = [...names].flatMap((name) => {
    const topic = shard.world.topicsByName.get(name)
    return topic === undefined ? [] : `${topic.id}:${topic.partitions.length}`
  })
  return createHash("sha256").update(lines.sort().join()).digest().readUIntBE(0, HASH_BYTES)
}

/** Raises the group's epoch if its members have changed, which the caller explains, or the topics that they read. */
export const reviseEpoch = (shard: Shard, groupId: string, consumer: ConsumerGroup, isChanged: boolean): void => {
  if (!isChanged && consumer.topicsVersion === shard.world.topicsVersion) return
  for (const pattern of consumer.patterns.keys()) {
    if (consumer.subscribersByPattern.has(pattern)) continue
    shard.record({ _tag: "Pattern", groupId, pattern, value: null })
    consumer.patternVersions.delete(pattern)
  }
  consumer.topicsVersion = shard.world.topicsVersion
  const topicsHash = hashTopics(shard, consumer)
  if (isChanged || topicsHash !== consumer.epoch?.topicsHash) {
    if (!isChanged) shard.explain(groupId, "a topic that it reads was created, deleted or given more partitions")
    shard.record({ _tag: "GroupEpoch", groupId, value: { epoch: epochOf(consumer) + 1, topicsHash } })
  }
}

export const eraseMember = (shard: Shard, groupId: string, consumer: ConsumerGroup, memberId: string): void => {
  for (const _tag of ["Progress", "Target", "Member"] as const) shard.record({ _tag, groupId, memberId, value: null })
  consumer.sessions.delete(memberId)
  consumer.revocationDeadlines.delete(memberId)
}

/** Removes members, which frees their partitions. */
export const dismiss = (shard: Shard, group: Group, consumer: ConsumerGroup, memberIds: Iterable<string>): void => {
  for (const memberId of memberIds) eraseMember(shard, group.id, consumer, memberId)
  reviseEpoch(shard, group.id, consumer, true)
}

/** Acts on every deadline up to `due`, and sets the alarm for the others. */
export const expireConsumers = (shard: Shard, group: Group, consumer: ConsumerGroup, due: number): void => {
  const overdue: Array<string> = []
  for (const [memberId, session] of consumer.sessions) {
    const deadline = Math.min(session.deadline, consumer.revocationDeadlines.get(memberId) ?? Infinity)
    if (deadline > due) {
      shard.alarm(group, deadline)
      continue
    }
    const deed = session.deadline <= due
      ? howSessionEnded(session)
      : "held revoked partitions past its rebalance timeout"
    shard.explain(group.id, because(memberId, deed))
    overdue.push(memberId)
  }
  if (overdue.length > 0) dismiss(shard, group, consumer, overdue)
}

/** Builds afresh all that is not stored. */
export const resumeConsumers = (shard: Shard, group: Group, consumer: ConsumerGroup, since: number): void => {
  const sessionTimeoutMs = shard.world.settingsOf(group.id)["consumer.session.timeout.ms"]
  consumer.topicsVersion = undefined
  consumer.patternVersions.clear()
  consumer.sessions.clear()
  consumer.revocationDeadlines.clear()
  for (const [memberId, { rebalanceTimeoutMs }] of consumer.members) {
    consumer.sessions.set(memberId, { deadline: shard.alarm(group, since + sessionTimeoutMs) })
    if (consumer.progress.get(memberId)?.revoking.length) {
      consumer.revocationDeadlines.set(memberId, shard.alarm(group, since + rebalanceTimeoutMs))
    }
  }
}
