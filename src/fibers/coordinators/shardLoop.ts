/**
 * The only owner of a shard. Each round it takes what is waiting, decides it all, stores the records with one sync,
 * and releases the answers. So no answer rests on anything that a crash could undo.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberHandle from "effect/FiberHandle"
import * as Scope from "effect/Scope"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Partition } from "../../services/log/Topics.ts"
import { type Command, type Inbox, UNAVAILABLE } from "./Inbox.ts"
import type { Machine, Running, Times } from "./Machine.ts"

/** Clients retry at once, and a load may read a long way before it fails. */
const RELOAD_BACKOFF_MS = 1000
/** With no client asking, an eager shard waits as long again as it has been failing, up to this. */
const UNASKED_RELOAD_MS_MAX = 60_000

export interface ShardHost<Shard extends Times> {
  readonly machine: Machine<Shard>
  /** Creates the topic if it must. */
  readonly partition: (index: number) => Effect.Effect<Partition, Refusal>
  readonly times: () => Times
  readonly startedAt: number
}

/** Wakes the loop at a deadline. One that has moved later is left to ring early, which costs only an empty round. */
const makeAlarm = Effect.fnUntraced(function*<Shard>(now: () => number, inbox: Inbox<Shard>) {
  const timer = yield* FiberHandle.make<void, never>()
  let setFor = Infinity
  const ring = Effect.sync(() => {
    setFor = Infinity
    inbox.notify(() => {})
  })
  return (deadline: number): Effect.Effect<unknown> => {
    if (deadline >= setFor) return Effect.void
    setFor = deadline
    const sleep = Effect.suspend(() => deadline <= now() ? Effect.void : Effect.sleep(deadline - now()))
    return FiberHandle.run(timer, Effect.andThen(sleep, ring))
  }
})

export const shardLoop = Effect.fnUntraced(function*<Shard extends Times>(
  host: ShardHost<Shard>,
  index: number,
  inbox: Inbox<Shard>
): Effect.fn.Return<never, never, Scope.Scope> {
  const { machine, times } = host
  const now = (): number => times().now
  const setAlarm = yield* makeAlarm(now, inbox)
  let loaded: Running<Shard> & { readonly partition: Partition } | undefined
  let lifetime = Scope.makeUnsafe()
  /** When the shard was last dropped, or failed to load. */
  let lostAt: number | undefined
  let failingSince: number | undefined

  /** Says so once, not for each request that meets the same trouble. */
  const report = (trouble: Refusal): Effect.Effect<void> => {
    if (failingSince !== undefined) return Effect.void
    failingSince = now()
    const where = `${machine.topic().name}-${index}`
    return Effect.logWarning(`${machine.subject} in ${where} cannot be served. ${trouble.errorMessage ?? ""}`)
  }

  const drop = Effect.suspend(() => {
    const ended = lifetime
    lifetime = Scope.makeUnsafe()
    loaded = undefined
    inbox.refuseDecided(UNAVAILABLE)
    return Scope.close(ended, Exit.void)
  })

  const load = Effect.gen(function*() {
    const partition = yield* host.partition(index)
    const servingSince = (): number => lostAt === undefined ? host.startedAt : now()
    return loaded = {
      ...yield* Scope.provide(machine.load({ partition, inbox, times, servingSince }), lifetime),
      partition
    }
  })

  const playRound = Effect.fnUntraced(function*(round: ReadonlyArray<Command<Shard>>) {
    const { afterRound, decide, nextDeadline, partition, shard, store } = loaded ?? (yield* load)
    const log = yield* partition.log
    const endBefore = log.endOffset
    Object.assign(shard, times())
    let refused: Refusal | undefined
    for (const command of round) {
      decide(command.arrivedAt, "decide" in command ? command.decide : () => {})
      if ("decide" in command) continue
      // An errand's batch must follow the records of the decisions before it.
      refused = (yield* store) ?? refused
      yield* command.errand(shard, partition)
    }
    refused = (yield* store) ?? refused
    if (log.endOffset > endBefore) yield* partition.committed(log.endOffset)

    if (refused !== undefined) yield* report(refused)
    else if (log.endOffset > endBefore) failingSince = undefined
    yield* setAlarm(nextDeadline())
    yield* afterRound(refused === undefined)
    inbox.release(refused === undefined)
  })

  yield* Effect.addFinalizer(() => drop)
  while (true) {
    const round = yield* inbox.takeRound
    const refuseRound = (): void => round.forEach((command) => command.refuse?.(UNAVAILABLE))
    if (loaded?.partition.topic.isDeleted) yield* drop
    const isBackingOff = lostAt !== undefined && now() < lostAt + RELOAD_BACKOFF_MS
    const isWanted = machine.isEager || round.some(({ refuse }) => refuse !== undefined)
    if (loaded === undefined && (isBackingOff || !isWanted)) refuseRound()
    else {
      const outcome = yield* Effect.result(playRound(round))
      if (outcome._tag === "Failure") {
        lostAt = now()
        yield* drop
        refuseRound()
        yield* report(outcome.failure)
      }
    }
    if (loaded === undefined && machine.isEager) {
      const failingMs = now() - (failingSince ?? now())
      yield* setAlarm(now() + Math.min(UNASKED_RELOAD_MS_MAX, RELOAD_BACKOFF_MS + failingMs))
    }
  }
})
