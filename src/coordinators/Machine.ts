/**
 * What groups and transactions have in common. A coordinator's state is cut into shards, one for each partition of its
 * internal topic. A `Machine` tells `shardLoop` how to load a shard, decide on it and store what changed, and an
 * `Inbox` holds the requests that wait for their turn at it.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { InternalTopic } from "../schema/internalTopics.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import type { Decision, Ticket } from "../services/coordinators.ts"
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
export interface LoadedShard<Shard> {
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

interface ShardContext<Shard> {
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
  readonly load: (context: ShardContext<Shard>) => Effect.Effect<LoadedShard<Shard>, Refusal, Scope.Scope>
}

const INBOX_COMMANDS_MAX = 10_000
const ROUND_COMMANDS_MAX = 256

/** Clients retry both of these. */
export const UNAVAILABLE = refusal(
  ErrorCode.CoordinatorNotAvailable,
  "The coordinator's records cannot be stored just now."
)
const BUSY = refusal(ErrorCode.CoordinatorLoadInProgress, "The coordinator has too many requests waiting.")

/**
 * Work that appends a batch of its own, and changes the shard only if the log takes it. Nothing else is under way
 * meanwhile. It fails where the log may differ from the shard.
 */
export type Errand<Shard, A> = (shard: Shard, log: ShardLog) => Effect.Effect<A, Refusal>

type Work<Shard> = { readonly decide: (shard: Shard) => void } | { readonly errand: Errand<Shard, void> }

export type Command<Shard> = Work<Shard> & {
  readonly arrivedAt: number
  /** Only a request has it. */
  readonly refuse?: (why: Refusal) => void
}

/** The line of work for one shard, and the answers that it owes. Every ticket is answered or refused, once. */
export interface Inbox<Shard> {
  readonly submit: <A>(decision: Decision<Shard, A>) => Ticket<A>
  readonly submitErrand: <A>(errand: Errand<Shard, A>) => Ticket<A>
  /** For work that needs no answer. A full inbox drops it, so a deadline must stand behind it. */
  readonly notify: (decide: (shard: Shard) => void) => void
  /** Sees to it that a round begins after now. */
  readonly wake: () => void
  readonly takeRound: Effect.Effect<ReadonlyArray<Command<Shard>>>
  /** Lets out the answers that decisions have given so far, or refuses them if their records were not stored. */
  readonly release: (isStored: boolean) => void
  /** Refuses every request that a decision has seen, as when the shard is dropped. */
  readonly refuseDecided: (why: Refusal) => void
}

export const makeInbox = Effect.fnUntraced(function*<Shard>(now: () => number): Effect.fn.Return<Inbox<Shard>> {
  const commands = yield* Queue.dropping<Command<Shard>>(INBOX_COMMANDS_MAX)
  /** How to refuse each request that is decided and not yet released: a join may wait here for minutes. */
  const owed = new Set<(why: Refusal) => void>()
  let held: Array<(isStored: boolean) => void> = []

  /** `begin` is called as the work starts, and yields the way to reply. */
  const enqueue = <A>(workOf: (begin: () => (answer: A) => void) => Work<Shard>): Ticket<A> => {
    const outcome = Deferred.makeUnsafe<A, Refusal>()
    const refuse = (why: Refusal): void => void Deferred.doneUnsafe(outcome, Effect.fail(why))
    const reply = (answer: A): void =>
      void held.push((isStored) => {
        owed.delete(refuse)
        Deferred.doneUnsafe(outcome, isStored ? Effect.succeed(answer) : Effect.fail(UNAVAILABLE))
      })
    const work = workOf(() => {
      owed.add(refuse)
      return reply
    })
    if (!Queue.offerUnsafe(commands, { ...work, arrivedAt: now(), refuse })) refuse(BUSY)
    return { answer: Deferred.await(outcome), giveUp: () => refuse(UNAVAILABLE) }
  }

  return {
    submit: (decision) => enqueue((begin) => ({ decide: (shard) => decision(shard, begin()) })),
    submitErrand: (errand) => enqueue((begin) => ({ errand: (shard, log) => Effect.map(errand(shard, log), begin()) })),
    notify: (decide) => void Queue.offerUnsafe(commands, { arrivedAt: now(), decide }),
    wake: () => {
      if (Queue.sizeUnsafe(commands) === 0) Queue.offerUnsafe(commands, { arrivedAt: now(), decide: () => {} })
    },
    takeRound: Queue.takeBetween(commands, 1, ROUND_COMMANDS_MAX),
    release: (isStored) => {
      const answers = held
      held = []
      for (const answer of answers) answer(isStored)
    },
    refuseDecided: (why) => {
      held = []
      for (const refuse of owed) refuse(why)
      owed.clear()
    }
  }
})
