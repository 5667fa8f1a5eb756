/** What the group and transaction coordinators share: each is a set of shards, one for each partition of its topic. */
import type * as Effect from "effect/Effect"
import type { Refusal } from "../../schema/wire/Refusal.ts"

/** It replies once, now or in a later decision. The answer is released when the records so far are committed. */
export type Decision<Shard, A> = (shard: Shard, reply: (answer: A) => void) => void

/** A decision that has its place in line. It is made whether or not anybody waits for the answer. */
export interface Ticket<A> {
  readonly answer: Effect.Effect<A, Refusal>
  /** Refuses the answer now, so that the client looks for its coordinator again. */
  readonly giveUp: () => void
}

export interface Shards<Shard> {
  /** Creates the coordinator's topic, if it is not there. */
  readonly prepare: Effect.Effect<void, Refusal>
  readonly shardOf: (id: string) => number
  /** The node that coordinates the shard, while there is a topic and a leader. */
  readonly leaderOf: (shardIndex: number) => number | undefined
  /** Those that this broker coordinates. */
  readonly ledHere: () => ReadonlyArray<number>
  /** Never waits. */
  readonly submit: <A>(shardIndex: number, decision: Decision<Shard, A>) => Effect.Effect<Ticket<A>>
}
