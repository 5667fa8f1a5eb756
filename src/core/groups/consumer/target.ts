/** Brings a consumer group's target assignment up to the group's epoch. */
import { isDeepStrictEqual } from "node:util"
import type { BrokerSettings } from "../../../schema/settings/BrokerSettings.ts"
import type { ConsumerGroup } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import { assignors, type Share, type Subscriber } from "./assignors.ts"
import { epochOf, targetEpochOf, topicNamesOf } from "./membership.ts"
import type { TopicPartitions } from "./reconcile.ts"

/** A group this large is assigned at most once an interval, or a wave of joins would cost its size squared. */
const LARGE_GROUP_MEMBERS = 100
const LARGE_GROUP_INTERVAL_MS = 1000

/** The assignor that most members ask for, or else the broker's first. */
export const assignorOf = (settings: BrokerSettings, consumer: ConsumerGroup): keyof typeof assignors => {
  const members = [...consumer.members.values()]
  const votesFor = (name: string): number => members.filter(({ assignor }) => assignor === name).length
  const [first = "uniform", ...others] = settings["group.consumer.assignors"]
  return others.reduce((best, name) => votesFor(name) > votesFor(best) ? name : best, first)
}

const inOrder = (share: Share): TopicPartitions =>
  [...share.keys()].sort().map((topicId) => ({ topicId, partitions: share.get(topicId)!.sort((a, b) => a - b) }))

export const reviseTarget = (shard: Shard, groupId: string, consumer: ConsumerGroup): void => {
  if (targetEpochOf(consumer) >= epochOf(consumer)) return
  const sinceLastMs = Math.abs(shard.timestamp - (consumer.targetEpoch?.assignedAtMs ?? -Infinity))
  if (consumer.members.size >= LARGE_GROUP_MEMBERS && sinceLastMs < LARGE_GROUP_INTERVAL_MS) return

  const { settings, topicsByName } = shard.world
  const partitionCounts = new Map<string, number>()
  const subscribers = Array.from(consumer.members, ([memberId, member]): Subscriber => {
    const topicIds = new Set<string>()
    for (const name of topicNamesOf(consumer, member)) {
      const topic = topicsByName.get(name)
      if (topic === undefined) continue
      topicIds.add(topic.id)
      partitionCounts.set(topic.id, topic.partitions.length)
    }
    return { memberId, instanceId: member.instanceId, topicIds, previous: consumer.targets.get(memberId)?.topics ?? [] }
  })

  const shares = assignors[assignorOf(settings, consumer)](subscribers, partitionCounts)
  for (const [at, { memberId, previous }] of subscribers.entries()) {
    const topics = inOrder(shares[at])
    if (!isDeepStrictEqual(topics, previous)) shard.record({ _tag: "Target", groupId, memberId, value: { topics } })
  }
  shard.record({ _tag: "TargetEpoch", groupId, value: { epoch: epochOf(consumer), assignedAtMs: shard.timestamp } })
}
