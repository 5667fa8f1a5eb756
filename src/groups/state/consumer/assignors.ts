/**
 * Decides which member of a consumer group is to have which partitions: its target assignment. The two assignors,
 * `range` and `uniform`, each give every partition of every subscribed topic to exactly one subscriber.
 */
import { isDeepStrictEqual } from "node:util"
import { mapping, type Steps } from "../../../runtime/Steps.ts"
import type { BrokerSettings } from "../../../schema/settings/BrokerSettings.ts"
import type { ConsumerGroup } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import { epochOf, type PartitionsByTopicId, targetEpochOf, topicNamesOf } from "./membership.ts"

interface Subscriber {
  readonly memberId: string
  readonly instanceId: string | null
  /** Only topics that exist. */
  readonly topicIds: ReadonlySet<string>
  /** Its share of the last assignment. */
  readonly previous: PartitionsByTopicId
}

/** Partitions by topic id. */
type Assignment = Map<string, Array<number>>

/** Gives a share for each subscriber, in order. */
type Assignor = (
  subscribers: ReadonlyArray<Subscriber>,
  partitionCounts: ReadonlyMap<string, number>
) => Steps<ReadonlyArray<Assignment>>

/** To look at one member, or at one of its topics. */
const LOOK_COST = 0.05

/** Static members sort first and by instance id, so that one that restarts keeps its range. */
const rankOf = ({ instanceId, memberId }: Subscriber): string => instanceId === null ? `1${memberId}` : `0${instanceId}`

/** Cuts each topic into runs, so that topics of one size and one set of subscribers are divided alike. */
const range: Assignor = function*(subscribers, partitionCounts) {
  const assignees = subscribers.map((subscriber) => ({
    ...subscriber,
    rank: rankOf(subscriber),
    share: new Map() as Assignment
  }))
  const ranked = assignees.toSorted((left, right) => left.rank < right.rank ? -1 : 1)
  for (const [topicId, count] of partitionCounts) {
    const readers = ranked.filter(({ topicIds }) => topicIds.has(topicId))
    let next = 0
    for (let at = 0; at < readers.length && next < count; at++) {
      const length = Math.ceil((count - next) / (readers.length - at))
      readers[at].share.set(topicId, Array.from({ length }, () => next++))
    }
    yield 1 + LOOK_COST * (ranked.length + count)
  }
  return assignees.map(({ share }) => share)
}

interface Assignee {
  readonly topicIds: ReadonlySet<string>
  readonly share: Assignment
  load: number
}

/** Where subscriptions differ, one move can make another possible. This bounds the search for them. */
const BALANCING_PASSES_MAX = 10

const give = (assignee: Assignee, topicId: string, partition: number): void => {
  const partitions = assignee.share.get(topicId) ?? []
  partitions.push(partition)
  assignee.share.set(topicId, partitions)
}

/** The first position in `byLoad` whose load is at least `load`. */
const firstWithLoad = (byLoad: ReadonlyArray<Assignee>, load: number): number => {
  let low = 0
  for (let high = byLoad.length; low < high;) {
    const middle = (low + high) >>> 1
    if (byLoad[middle].load < load) low = middle + 1
    else high = middle
  }
  return low
}

/** Changes a load by one. Swapping the assignee to the edge of its equals first keeps `byLoad` sorted. */
const shiftLoad = (byLoad: Array<Assignee>, at: number, change: 1 | -1): void => {
  const assignee = byLoad[at]
  const edge = change === 1 ? firstWithLoad(byLoad, assignee.load + 1) - 1 : firstWithLoad(byLoad, assignee.load)
  byLoad[at] = byLoad[edge]
  byLoad[edge] = assignee
  assignee.load += change
}

/** Moves a partition from this assignee to the lightest one that can take it, if that narrows the gap. */
function* shed(byLoad: Array<Assignee>, from: number): Steps<boolean> {
  const { load, share } = byLoad[from]
  for (let to = 0; byLoad[to].load < load - 1; to++) {
    for (const [topicId, partitions] of share) {
      if (!byLoad[to].topicIds.has(topicId)) continue
      give(byLoad[to], topicId, partitions.pop()!)
      // The topic goes to the back, so that moves spread over the topics.
      share.delete(topicId)
      if (partitions.length > 0) share.set(topicId, partitions)
      shiftLoad(byLoad, to, 1)
      shiftLoad(byLoad, from, -1)
      return true
    }
    yield LOOK_COST * (1 + share.size)
  }
  return false
}

/** Always takes from the heaviest assignee that can give, so that no partition moves without need. */
function* balance(byLoad: Array<Assignee>): Steps<boolean> {
  const stuck = new Set<Assignee>()
  let hasMoved = false
  for (let from = byLoad.length - 1; from > 0; from = byLoad.findLastIndex((assignee) => !stuck.has(assignee))) {
    if (yield* shed(byLoad, from)) hasMoved = true
    else stuck.add(byLoad[from])
    yield 1 + LOOK_COST * stuck.size
  }
  return hasMoved
}

/** Evens out the number of partitions for each member, and leaves as many as it can where they were. */
const uniform: Assignor = function*(subscribers, partitionCounts) {
  const topics = new Map(
    yield* mapping(
      partitionCounts,
      ([id, count]) => [id, { taken: new Uint8Array(count), readers: 0 }] satisfies [string, unknown]
    )
  )
  const assignees = yield* mapping(subscribers, ({ previous, topicIds }) => {
    const assignee: Assignee = { topicIds, share: new Map(), load: 0 }
    for (const topicId of topicIds) topics.get(topicId)!.readers++
    for (const { partitions, topicId } of previous.filter((topic) => topicIds.has(topic.topicId))) {
      const { taken } = topics.get(topicId)!
      for (const partition of partitions.filter((index) => taken[index] === 0)) {
        taken[partition] = 1
        give(assignee, topicId, partition)
        assignee.load++
      }
    }
    return assignee
  }, ({ load, topicIds }) => 1 + LOOK_COST * (load + topicIds.size))

  const byLoad = assignees.toSorted((left, right) => left.load - right.load)
  // Topics with few readers have the least choice, so they choose first.
  for (const [topicId, { readers, taken }] of [...topics].sort((left, right) => left[1].readers - right[1].readers)) {
    for (let partition = 0; partition < taken.length && readers > 0; partition++) {
      if (taken[partition] === 1) continue
      const lightest = byLoad.findIndex(({ topicIds }) => topicIds.has(topicId))
      give(byLoad[lightest], topicId, partition)
      shiftLoad(byLoad, lightest, 1)
      yield LOOK_COST * (5 + lightest)
    }
  }
  for (let pass = 0; pass < BALANCING_PASSES_MAX; pass++) if (!(yield* balance(byLoad))) break
  return assignees.map(({ share }) => share)
}

export const assignors = { uniform, range } as const

/** A group this large is assigned at most once an interval, or a wave of joins would cost its size squared. */
const LARGE_GROUP_MEMBERS = 100
const LARGE_GROUP_INTERVAL_MS = 1000
/** An assignment that costs more is finished as a chore, and the members hear of it at their next heartbeat. */
const ASSIGNED_AT_ONCE_COST_MAX = 20_000
const TOPIC_COST = 0.25
const NO_SHARE: PartitionsByTopicId = []

/** The assignor that most members ask for, or else the broker's first. */
export const assignorOf = (settings: BrokerSettings, consumer: ConsumerGroup): keyof typeof assignors => {
  const members = [...consumer.members.values()]
  const votesFor = (name: string): number => members.filter(({ assignor }) => assignor === name).length
  const [first = "uniform", ...others] = settings["group.consumer.assignors"]
  return others.reduce((best, name) => votesFor(name) > votesFor(best) ? name : best, first)
}

const inOrder = (share: Assignment): PartitionsByTopicId =>
  [...share.keys()].sort().map((topicId) => ({ topicId, partitions: share.get(topicId)!.sort((a, b) => a - b) }))

/** The target is for the group as it was when this began. If that has changed since, its epoch has risen, and another follows. */
function* assigning(shard: Shard, groupId: string, consumer: ConsumerGroup): Steps<void> {
  const { settings, topicsByName } = shard.world
  const [epoch, assignor] = [epochOf(consumer), assignors[assignorOf(settings, consumer)]]
  const shareOf = (memberId: string): PartitionsByTopicId => consumer.targets.get(memberId)?.topics ?? NO_SHARE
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

/** Brings a consumer group's target assignment up to the group's epoch. */
export const reviseTarget = (shard: Shard, groupId: string, consumer: ConsumerGroup): void => {
  if (targetEpochOf(consumer) >= epochOf(consumer)) return
  const sinceLastMs = Math.abs(shard.timestamp - (consumer.targetEpoch?.assignedAtMs ?? -Infinity))
  if (consumer.members.size >= LARGE_GROUP_MEMBERS && sinceLastMs < LARGE_GROUP_INTERVAL_MS) return
  const name = `target of ${groupId}`
  if (!shard.chores.has(name)) shard.work(name, assigning(shard, groupId, consumer), ASSIGNED_AT_ONCE_COST_MAX)
}
