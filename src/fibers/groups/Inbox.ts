/** The line of work for one shard, and the answers that it owes. Every ticket is answered or refused, once. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type { Shard } from "../../core/groups/Shard.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import type { Decision, Ticket } from "../../services/groups/GroupCoordinator.ts"

const INBOX_COMMANDS_MAX = 10_000
const ROUND_COMMANDS_MAX = 256

/** Clients retry both of these. */
export const UNAVAILABLE = refusal(ErrorCode.CoordinatorNotAvailable, "The group's records cannot be stored just now.")
const BUSY = refusal(ErrorCode.CoordinatorLoadInProgress, "The coordinator has too many requests waiting.")

export interface Command {
  readonly arrivedAt: number
  readonly run: (shard: Shard) => void
  /** Only a request has it. Anything else is no reason to load the shard. */
  readonly refuse?: () => void
}

export interface Inbox {
  readonly submit: <A>(decision: Decision<A>) => Ticket<A>
  /** For work that needs no answer. A full inbox drops it, so a deadline must stand behind it. */
  readonly notify: (run: (shard: Shard) => void) => void
  readonly takeRound: Effect.Effect<ReadonlyArray<Command>>
  /** Lets out the answers that decisions have given so far, or refuses them if their records were not stored. */
  readonly release: (isStored: boolean) => void
  /** Refuses every request that a decision has seen, as when the shard is dropped. */
  readonly refuseDecided: () => void
}

export const makeInbox = Effect.fnUntraced(function*(now: () => number) {
  const commands = yield* Queue.dropping<Command>(INBOX_COMMANDS_MAX)
  /** How to refuse each request that is decided and not yet released: a join may wait here for minutes. */
  const owed = new Set<() => void>()
  let held: Array<(isStored: boolean) => void> = []

  const submit = <A>(decision: Decision<A>): Ticket<A> => {
    const outcome = Deferred.makeUnsafe<A, Refusal>()
    const finish = (result: Effect.Effect<A, Refusal>): void => void Deferred.doneUnsafe(outcome, result)
    const refuse = (): void => finish(Effect.fail(UNAVAILABLE))
    const run = (shard: Shard): void => {
      owed.add(refuse)
      decision(shard, (answer) =>
        held.push((isStored) => {
          owed.delete(refuse)
          if (isStored) finish(Effect.succeed(answer))
          else refuse()
        }))
    }
    if (!Queue.offerUnsafe(commands, { arrivedAt: now(), run, refuse })) finish(Effect.fail(BUSY))
    return { answer: Deferred.await(outcome), giveUp: refuse }
  }

  const release = (isStored: boolean): void => {
    const answers = held
    held = []
    for (const answer of answers) answer(isStored)
  }

  const refuseDecided = (): void => {
    held = []
    for (const refuse of owed) refuse()
    owed.clear()
  }

  return {
    submit,
    notify: (run) => void Queue.offerUnsafe(commands, { arrivedAt: now(), run }),
    takeRound: Queue.takeBetween(commands, 1, ROUND_COMMANDS_MAX),
    release,
    refuseDecided
  } satisfies Inbox
})
