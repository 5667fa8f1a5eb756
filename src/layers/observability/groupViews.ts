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
import type { GroupSummary, GroupView, Page } from "../../schema/observability/views.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import type { Peers } from "../../services/cluster/Peers.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import type { Topics } from "../../services/log/Topics.ts"
import { extentsOf } from "./extents.ts"

/** Groups in a list, and so values of the `group` label. */
export const GROUPS_MAX = 1000

type Needs = GroupCoordinator | Topics | LogStore | Cluster | Peers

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

const lookUp = (groupId: string): Effect.Effect<GroupFacts | undefined, Refusal, GroupCoordinator> =>
  GroupCoordinator.use(({ shardOf }) => ask(shardOf(groupId), (shard) => factsOf(shard, groupId)))

export const findGroup = Effect.fnUntraced(function*(
  groupId: string
): Effect.fn.Return<GroupView | undefined, Refusal, Needs> {
  const [coordinator, { nodeId }] = yield* Effect.all([GroupCoordinator, Cluster])
  const leader = coordinator.leaderOf(coordinator.shardOf(groupId))
  if (leader !== undefined && leader !== nodeId) {
    const message = `Broker ${leader} coordinates this group, and its console shows it`
    return yield* Effect.fail(refusal(ErrorCode.NotCoordinator, message))
  }
  // Asking a shard would create the offsets topic.
  const facts = coordinator.ledHere().length === 0 ? undefined : yield* lookUp(groupId)
  return facts && viewGroup(facts, yield* extentsOf(new Set(topicsOf(facts))))
})

/** The first by id, of those coordinated here whose id holds `part`. A shard that cannot be served shows none. */
export const listGroups = Effect.fnUntraced(function*(
  part: string
): Effect.fn.Return<Page<GroupSummary>, never, Needs> {
  const { ledHere } = yield* GroupCoordinator
  const byShard = yield* Effect.forEach(
    ledHere(),
    (index) => Effect.orElseSucceed(ask(index, ({ groups }) => [...groups.keys()]), () => [])
  )
  const found = byShard.flat().filter((groupId) => groupId.includes(part)).sort(byText)
  // One at a time, so that requests get their turns in between.
  const looks = yield* Effect.forEach(
    found.slice(0, GROUPS_MAX),
    (groupId) => Effect.orElseSucceed(lookUp(groupId), () => undefined)
  )
  const groups = looks.filter((facts) => facts !== undefined)
  const extentOf = yield* extentsOf(new Set(groups.flatMap(topicsOf)))
  const items = yield* Effect.forEach(
    groups,
    (facts) => Effect.as(Effect.yieldNow, summarizeGroup(viewGroup(facts, extentOf)))
  )
  return { items, leftOut: Math.max(0, found.length - GROUPS_MAX) }
})
