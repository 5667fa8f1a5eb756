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

const within = (topics: TopicPartitions): Test => {
  const sets = new Map<string, Set<number>>()
  for (const { partitions, topicId } of topics) {
    const set = sets.get(topicId) ?? new Set()
    for (const partition of partitions) set.add(partition)
    sets.set(topicId, set)
  }
  return (topicId, partition) => sets.get(topicId)?.has(partition) ?? false
}

const some = (topics: TopicPartitions, test: Test): boolean =>
  topics.some(({ partitions, topicId }) => partitions.some((partition) => test(topicId, partition)))

export const isSubset = (part: TopicPartitions, whole: TopicPartitions): boolean => {
  const isInWhole = within(whole)
  return !some(part, (topicId, partition) => !isInWhole(topicId, partition))
}

/** The partitions that pass `test`, each with the epoch at which the member was given it. */
const select = (topics: TopicPartitions, test: Test, before: Progress, epoch: number): Held => {
  const heldBefore = new Map(before.assigned.map((held) => [held.topicId, held]))
  return topics.flatMap(({ partitions: all, topicId }) => {
    const partitions = all.filter((partition) => test(topicId, partition))
    const held = heldBefore.get(topicId)
    const epochs = new Map(held?.partitions.map((partition, at) => [partition, held.epochs?.[at] ?? before.epoch]))
    if (partitions.length === 0) return []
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
