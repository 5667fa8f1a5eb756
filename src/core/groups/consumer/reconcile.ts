/**
 * Moves one member a step towards its target. It first gives up what is no longer its own, and only then reaches the
 * target's epoch and takes what others have given up. So no partition ever has two owners.
 */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import type { ConsumerGroup } from "../Group.ts"
import { targetEpochOf } from "./membership.ts"

type Progress = Stored<"Progress">
type Held = Progress["assigned"]
export type TopicPartitions = Stored<"Target">["topics"]

/** As they are stored. */
export const MemberState = { Stable: 0, Revoking: 1, AwaitingRelease: 2 } as const

export const NO_PROGRESS: Progress = {
  epoch: 0,
  previousEpoch: -1,
  state: MemberState.Stable,
  assigned: [],
  revoking: []
}

type Test = (topicId: string, partition: number) => boolean

/** A member may have 50,000 topics of a partition each, and a Set or a Map for each would cost far more than a search. */
const SEARCHED_PARTITIONS_MAX = 16

const within = (topics: TopicPartitions): Test => {
  const byTopic = new Map<string, ReadonlyArray<number> | Set<number>>()
  for (const { partitions, topicId } of topics) {
    const earlier = byTopic.get(topicId)
    if (earlier === undefined && partitions.length <= SEARCHED_PARTITIONS_MAX) byTopic.set(topicId, partitions)
    else {
      const set = earlier instanceof Set ? earlier : new Set(earlier)
      for (const partition of partitions) set.add(partition)
      byTopic.set(topicId, set)
    }
  }
  return (topicId, partition) => {
    const partitions = byTopic.get(topicId)
    return partitions instanceof Set ? partitions.has(partition) : partitions?.includes(partition) ?? false
  }
}

const some = (topics: TopicPartitions, test: Test): boolean =>
  topics.some(({ partitions, topicId }) => partitions.some((partition) => test(topicId, partition)))

export const isSubset = (part: TopicPartitions, whole: TopicPartitions): boolean => {
  if (part.length === 0) return true
  const isInWhole = within(whole)
  return !some(part, (topicId, partition) => !isInWhole(topicId, partition))
}

/** The partitions that pass `test`, each with the epoch at which the member was given it. */
const select = (topics: TopicPartitions, test: Test, before: Progress, epoch: number): Held => {
  const heldBefore = new Map(before.assigned.map((held) => [held.topicId, held]))
  return topics.flatMap(({ partitions: all, topicId }) => {
    const partitions = all.filter((partition) => test(topicId, partition))
    if (partitions.length === 0) return []
    const held = heldBefore.get(topicId)
    if (held === undefined) return { topicId, partitions, epochs: partitions.map(() => epoch) }
    const epochs = new Map(held.partitions.map((partition, at) => [partition, held.epochs?.[at] ?? before.epoch]))
    return { topicId, partitions, epochs: partitions.map((partition) => epochs.get(partition) ?? epoch) }
  })
}

export const isSettled = (consumer: ConsumerGroup, { epoch, state }: Progress): boolean =>
  state === MemberState.Stable && epoch === targetEpochOf(consumer)

/** `owned` is what the member says that it holds, or null if it did not say. */
export const reconcile = (
  consumer: ConsumerGroup,
  memberId: string,
  current: Progress,
  owned: TopicPartitions | null
): Progress => {
  const stillOwns = (topics: Held): boolean => topics.length > 0 && (owned === null || some(owned, within(topics)))
  if (isSettled(consumer, current) || stillOwns(current.revoking)) return current

  const epoch = targetEpochOf(consumer)
  const target = consumer.targets.get(memberId)?.topics ?? []
  const isInTarget = within(target)
  const revoking = select(current.assigned, (topicId, partition) => !isInTarget(topicId, partition), current, epoch)
  if (stillOwns(revoking)) {
    const assigned = select(current.assigned, isInTarget, current, epoch)
    return { epoch: current.epoch, previousEpoch: current.epoch, state: MemberState.Revoking, assigned, revoking }
  }

  const isFree: Test = (topicId, partition) => (consumer.owners.get(topicId)?.get(partition) ?? memberId) === memberId
  const isWaiting = some(target, (topicId, partition) => !isFree(topicId, partition))
  return {
    epoch,
    previousEpoch: epoch === current.epoch ? current.previousEpoch : current.epoch,
    state: isWaiting ? MemberState.AwaitingRelease : MemberState.Stable,
    assigned: select(target, isFree, current, epoch),
    revoking: []
  }
}
