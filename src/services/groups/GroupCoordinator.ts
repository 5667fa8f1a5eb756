/** Runs decisions about groups, one at a time for each shard, and answers only with what is committed. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Matched } from "../../core/groups/consumer/heartbeat.ts"
import type { Proposal } from "../../core/groups/offsets/commitInTransaction.ts"
import type { Shard } from "../../core/groups/Shard.ts"
import type { Enlistment } from "../../core/log/ProducerState.ts"
import type { Identity } from "../../core/transactions/identity.ts"
import type { Marker } from "../../schema/records/marker.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Decision as ShardDecision, Shards, Ticket } from "../coordinators/Shards.ts"
import type { Client } from "../network/Router.ts"

export type { Ticket }
export type Decision<A> = ShardDecision<Shard, A>

export class GroupCoordinator extends Context.Service<
  GroupCoordinator,
  Omit<Shards<Shard>, "submit"> & {
    /** Never waits. `member` is the connection of a member, whose closing may end its session. */
    readonly submit: <A>(shardIndex: number, decision: Decision<A>, member?: Client) => Effect.Effect<Ticket<A>>
    /** Stores offsets within the producer's transaction. */
    readonly holdOffsets: (
      shardIndex: number,
      producer: Identity,
      enlistment: Enlistment | undefined,
      propose: (shard: Shard) => Proposal
    ) => Effect.Effect<Proposal["response"], Refusal>
    /** Writes the marker that puts those offsets in force, or drops them. */
    readonly endOffsets: (shardIndex: number, marker: Marker) => Effect.Effect<Ticket<Refusal | undefined>>
    /** The topics whose whole name fits a pattern in RE2's syntax. It gives way to other work as it goes. */
    readonly matchTopics: (pattern: string) => Effect.Effect<Matched, Refusal>
  }
>()("effect-broker/GroupCoordinator") {}
