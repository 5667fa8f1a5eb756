/** Runs decisions about groups, one at a time for each shard, and answers only with what is committed. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Matched } from "../../core/groups/consumer/heartbeat.ts"
import type { Reply } from "../../core/groups/Group.ts"
import type { Shard } from "../../core/groups/Shard.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Client } from "../network/Router.ts"

export type Decision<A> = (shard: Shard, reply: Reply<A>) => void

/** A decision that has its place in line. It is made whether or not anybody waits for the answer. */
export interface Ticket<A> {
  readonly answer: Effect.Effect<A, Refusal>
  /** Refuses the answer now, so that the client looks for its coordinator again. */
  readonly giveUp: () => void
}

export class GroupCoordinator extends Context.Service<GroupCoordinator, {
  /** Creates the offsets topic, if it is not there. */
  readonly prepare: Effect.Effect<void, Refusal>
  /** The shards that may hold groups: none, until there is an offsets topic. */
  readonly shardCount: number
  readonly shardOf: (groupId: string) => number
  /** Never waits. `member` is the connection of a member, whose closing may end its session. */
  readonly submit: <A>(shardIndex: number, decision: Decision<A>, member?: Client) => Effect.Effect<Ticket<A>>
  /** The topics whose whole name fits a pattern in RE2's syntax. It gives way to other work as it goes. */
  readonly matchTopics: (pattern: string) => Effect.Effect<Matched, Refusal>
}>()("effect-broker/GroupCoordinator") {}
