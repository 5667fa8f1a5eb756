/** What `shardLoop` needs to know of one kind of coordinator. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InternalTopic } from "../../schema/coordinators/internalTopic.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Inbox } from "./Inbox.ts"
import type { ShardLog } from "./shardLog.ts"

export interface Times {
  /** For deadlines. It never steps back. */
  now: number
  /** For what is stored: the time since 1970. */
  timestamp: number
}

export interface ShardState extends Times {
  /** What its decisions have cost so far, in the units of `Steps`. */
  cost: number
}

/** A shard that has been loaded. */
export interface Running<Shard> {
  readonly shard: Shard
  /** Acts on the deadlines up to `due`, or on a slice of them if they are many. */
  readonly advance: (due: number) => void
  readonly decide: (decision: (shard: Shard) => void) => void
  /** Appends what has been decided. What the log refuses is taken back, and the refusal is the result. */
  readonly store: Effect.Effect<Refusal | undefined, Refusal>
  readonly nextDeadline: () => number
  /** Follows the commit of a round. `isStored` is false if any of it was taken back. */
  readonly afterRound: (isStored: boolean) => Effect.Effect<void>
}

export interface Seat<Shard> {
  readonly log: ShardLog
  readonly inbox: Inbox<Shard>
  readonly times: () => Times
  /** When clients could first have reached the shard here, on the clock for deadlines. */
  readonly servingSince: () => number
}

export interface Machine<Shard extends ShardState> {
  /** What its shards hold, for the log. */
  readonly subject: string
  readonly topic: () => InternalTopic
  /** Whether a shard has work to do even if no client asks, and so is loaded without waiting for one. */
  readonly isEager: boolean
  /** The Scope closes when the shard is dropped. */
  readonly load: (seat: Seat<Shard>) => Effect.Effect<Running<Shard>, Refusal, Scope.Scope>
}
