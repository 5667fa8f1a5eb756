/** Looks at groups, by decisions that change nothing. So it sees only what is committed. */
import * as Effect from "effect/Effect"
import { describeClassic, describeConsumer, summarize } from "../../core/groups/describe.ts"
import { isOfLiveTopic } from "../../core/groups/offsets/topics.ts"
import type { Shard } from "../../core/groups/Shard.ts"
import {
  byText,
  classicMembers,
  consumerMembers,
  type GroupFacts,
  summarizeGroup,
  topicsOf,
  viewGroup
} from "../../core/observability/lag.ts"
import type { GroupSummary, GroupView, Page, PartitionView } from "../../schema/observability/views.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import { Topics } from "../../services/log/Topics.ts"
import { viewPartitions } from "./topicViews.ts"

/** Groups in a list, and so values of the `group` label. */
export const GROUPS_MAX = 1000

type Needs = GroupCoordinator | Topics | LogStore

const ask = <A>(shardIndex: number, look: (shard: Shard) => A): Effect.Effect<A, Refusal, GroupCoordinator> =>
  GroupCoordinator.use(({ submit }) =>
    Effect.flatMap(submit<A>(shardIndex, (shard, reply) => reply(look(shard))), ({ answer }) => answer)
  )

const factsOf = (shard: Shard, groupId: string): GroupFacts | undefined => {
  const group = shard.groups.get(groupId)
  if (group === undefined) return undefined
  const { groupState: state, groupType: type } = summarize(group)
  const members = group.consumer === undefined
    ? classicMembers(describeClassic(shard, groupId, 0))
    : consumerMembers(describeConsumer(shard, groupId))
  const commits = [...group.offsets].flatMap(([topic, offsets]) =>
    [...offsets].filter(([, stored]) => isOfLiveTopic(shard.world.topicsByName.get(topic), stored))
      .map(([partition, { offset }]) => ({ topic, partition, offset }))
  )
  return { groupId, type, state, members, commits }
}

/** `extents` keeps each topic's partitions, for the next group that reads it. */
const view = Effect.fnUntraced(function*(groupId: string, extents: Map<string, ReadonlyArray<PartitionView>>) {
  const [coordinator, topics] = yield* Effect.all([GroupCoordinator, Topics])
  const facts = yield* ask(coordinator.shardOf(groupId), (shard) => factsOf(shard, groupId))
  if (facts === undefined) return undefined
  for (const name of topicsOf(facts)) {
    const topic = topics.byName.get(name)
    if (topic !== undefined && !extents.has(name)) extents.set(name, yield* viewPartitions(topic))
  }
  return viewGroup(facts, (topic, index) => {
    const partition = extents.get(topic)?.[index]
    return partition?.isOffline ? undefined : partition
  })
})

export const findGroup = (groupId: string): Effect.Effect<GroupView | undefined, Refusal, Needs> =>
  // Asking a shard would create the offsets topic.
  GroupCoordinator.use(({ ledHere }) => ledHere().length === 0 ? Effect.undefined : view(groupId, new Map()))

/** The first by id, of those whose id holds `part`. A shard that cannot be served shows none, and logs why. */
export const listGroups = Effect.fnUntraced(function*(
  part: string
): Effect.fn.Return<Page<GroupSummary>, never, Needs> {
  const { ledHere } = yield* GroupCoordinator
  const byShard = yield* Effect.forEach(
    ledHere(),
    (index) => Effect.orElseSucceed(ask(index, ({ groups }) => [...groups.keys()]), () => [])
  )
  const found = byShard.flat().filter((groupId) => groupId.includes(part)).sort(byText)
  const extents = new Map<string, ReadonlyArray<PartitionView>>()
  const items: Array<GroupSummary> = []
  // One at a time, so that requests get their turns in between.
  for (const groupId of found.slice(0, GROUPS_MAX)) {
    const group = yield* Effect.orElseSucceed(view(groupId, extents), () => undefined)
    if (group !== undefined) items.push(summarizeGroup(group))
  }
  return { items, leftOut: Math.max(0, found.length - GROUPS_MAX) }
})
