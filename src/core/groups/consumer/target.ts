/** Brings a consumer group's target assignment up to the group's epoch. */
import { isDeepStrictEqual } from "node:util"
import type { BrokerSettings } from "../../../schema/settings/BrokerSettings.ts"
import { mapping, type Steps } from "../../Steps.ts"
import type { ConsumerGroup } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import { assignors, type Share, type Subscriber } from "./assignors.ts"
import { epochOf, targetEpochOf, topicNamesOf } from "./membership.ts"
import type { TopicPartitions } from "./reconcile.ts"

/** A group this large is assigned at most once an interval, or a wave of joins would cost its size squared. */
const LARGE_GROUP_MEMBERS = 100
const LARGE_GROUP_INTERVAL_MS = 1000
/** An assignment that costs more is finished as a chore, and the members hear of it at their next heartbeat. */
const ASSIGNED_AT_ONCE_COST_MAX = 20_000
const TOPIC_COST = 0.25
const NO_SHARE: TopicPartitions = []

/** The assignor that most members ask for, or else the broker's first. */
export const assignorOf = (settings: BrokerSettings, consumer: ConsumerGroup): keyof typeof assignors => {
  const members = [...consumer.members.values()]
  const votesFor = (name: string): number => members.filter(({ assignor }) => assignor === name).length
  const [first = "uniform", ...others] = settings["group.consumer.assignors"]
  return others.reduce((best, name) => votesFor(name) > votesFor(best) ? name : best, first)
}

const inOrder = (share: Share): TopicPartitions =>
  [...share.keys()].sort().map((topicId) => ({ topicId, partitions: share.get(topicId)!.sort((a, b) => a - b) }))

/** The target is for the group as it was when this began. If that has changed since, its epoch has risen, and another follows. */
function* assigning(shard: Shard, groupId: string, consumer: ConsumerGroup): Steps<void> {
  const { settings, topicsByName } = shard.world
  const [epoch, assignor] = [epochOf(consumer), assignors[assignorOf(settings, consumer)]]
  const shareOf = (memberId: string): TopicPartitions => consumer.targets.get(memberId)?.topics ?? NO_SHARE
  const partitionCounts = new Map<string, number>()
  const subscribers: Array<Subscriber> = []
  for (const [memberId, member] of Array.from(consumer.members)) {
    const topicIds = new Set<string>()
    const names = topicNamesOf(consumer, member)
    for (const name of names) {
      const topic = topicsByName.get(name)
      if (topic === undefined) continue
      topicIds.add(topic.id)
      partitionCounts.set(topic.id, topic.partitions.length)
    }
    subscribers.push({ memberId, instanceId: member.instanceId, topicIds, previous: shareOf(memberId) })
    yield 1 + TOPIC_COST * names.length
  }

  const shares = yield* assignor(subscribers, partitionCounts)
  const targets = yield* mapping(subscribers.entries(), ([at, { previous }]) => {
    const topics = inOrder(shares[at])
    return isDeepStrictEqual(topics, previous) ? previous : topics
  }, (topics) => 2 + 2 * topics.length)

  if (shard.groups.get(groupId)?.consumer !== consumer) return
  for (const [at, { instanceId, memberId: formerId }] of subscribers.entries()) {
    // A static member may be back under a new id.
    const memberId = (instanceId === null ? undefined : consumer.membersByInstance.get(instanceId)) ?? formerId
    if (!consumer.members.has(memberId) || targets[at] === shareOf(memberId)) continue
    shard.record({ _tag: "Target", groupId, memberId, value: { topics: targets[at] } })
  }
  shard.record({ _tag: "TargetEpoch", groupId, value: { epoch, assignedAtMs: shard.timestamp } })
}

export const reviseTarget = (shard: Shard, groupId: string, consumer: ConsumerGroup): void => {
  if (targetEpochOf(consumer) >= epochOf(consumer)) return
  const sinceLastMs = Math.abs(shard.timestamp - (consumer.targetEpoch?.assignedAtMs ?? -Infinity))
  if (consumer.members.size >= LARGE_GROUP_MEMBERS && sinceLastMs < LARGE_GROUP_INTERVAL_MS) return
  const name = `target of ${groupId}`
  if (!shard.chores.has(name)) shard.work(name, assigning(shard, groupId, consumer), ASSIGNED_AT_ONCE_COST_MAX)
}
