/**
 * The only owner of a shard. Each round it takes what is waiting, decides it all, stores the records with one sync,
 * and releases the answers. So no answer rests on anything that a crash could undo.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberHandle from "effect/FiberHandle"
import * as Scope from "effect/Scope"
import { type Command, type Inbox, type LoadedShard, type ShardState, UNAVAILABLE } from "../coordinators/Machine.ts"
import { ShardLog } from "../coordinators/shardLog.ts"
import type { ShardHost } from "../coordinators/shards.ts"
import { SLICE_COST, spend } from "../runtime/turns.ts"
import { ErrorCode, errorName, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"

/** Clients retry at once, and a load may read a long way before it fails. */
const RELOAD_BACKOFF_MS = 1000
/** With no client asking, an eager shard waits as long again as it has been failing, up to this. */
const UNASKED_RELOAD_MS_MAX = 60_000

/** A round that costs less, as nearly all do, is decided without a pause. */
const ROUND_SLICE_COST = 4 * SLICE_COST

const NOT_COORDINATOR = refusal(ErrorCode.NotCoordinator)

/**
 * Wakes the loop at a deadline. One that has moved later is left to ring early, which costs only an empty round. It waits
 * for its turn outside the loop, so that requests do not wait with it.
 */
const makeAlarm = Effect.fnUntraced(function*<Shard>(now: () => number, inbox: Inbox<Shard>) {
  const timer = yield* FiberHandle.make<void, never>()
  let setFor = Infinity
  const ring = Effect.map(spend(SLICE_COST), () => {
    setFor = Infinity
    inbox.wake()
  })
  return (deadline: number): Effect.Effect<unknown> => {
    if (deadline >= setFor) return Effect.void
    setFor = deadline
    const sleep = Effect.suspend(() => deadline <= now() ? Effect.void : Effect.sleep(deadline - now()))
    return FiberHandle.run(timer, Effect.andThen(sleep, ring))
  }
})

export const shardLoop = Effect.fnUntraced(function*<Shard extends ShardState>(
  host: ShardHost<Shard>,
  index: number,
  inbox: Inbox<Shard>
): Effect.fn.Return<never, never, Scope.Scope> {
  const { machine, times } = host
  const topic = machine.topic().name
  const now = (): number => times().now
  const setAlarm = yield* makeAlarm(now, inbox)
  let loaded: LoadedShard<Shard> & { readonly log: ShardLog } | undefined
  let lifetime = Scope.makeUnsafe()
  /** When the shard was last dropped, or failed to load. */
  let lostAt: number | undefined
  let failingSince: number | undefined

  /** Says so once, not for each request that meets the same trouble. */
  const report = (trouble: Refusal): Effect.Effect<void> => {
    if (failingSince !== undefined) return Effect.void
    failingSince = now()
    const reason = trouble.errorMessage ?? errorName(trouble.errorCode)
    return Effect.logWarning(`${machine.subject} in ${topic}-${index} cannot be served. ${reason}`)
  }

  const drop = (why: Refusal): Effect.Effect<void> =>
    Effect.suspend(() => {
      const ended = lifetime
      lifetime = Scope.makeUnsafe()
      loaded = undefined
      inbox.refuseDecided(why)
      return Scope.close(ended, Exit.void)
    })

  const load = Effect.gen(function*() {
    const partition = yield* host.partition(index)
    const log = new ShardLog(partition, yield* partition.ledger)
    const servingSince = (): number => lostAt === undefined ? host.startedAt ?? now() : now()
    return loaded = { ...yield* Scope.provide(machine.load({ log, inbox, times, servingSince }), lifetime), log }
  }).pipe(Effect.withSpan("Coordinator.load", { root: true, attributes: { topic, partition: index } }))

  const playRound = Effect.fnUntraced(function*(round: ReadonlyArray<Command<Shard>>) {
    const { advance, afterRound, decide, log, nextDeadline, shard, store } = loaded ?? (yield* load)
    const endBefore = log.endOffset
    Object.assign(shard, times())
    let refused: Refusal | undefined
    let isBehind = false
    let paidUpTo = shard.cost
    for (const command of round) {
      if (shard.cost - paidUpTo >= ROUND_SLICE_COST) {
        yield* spend(shard.cost - paidUpTo)
        paidUpTo = shard.cost
      }
      // A round does one slice of what is overdue, and the alarm brings the next.
      if (!isBehind) advance(command.arrivedAt)
      isBehind ||= nextDeadline() <= command.arrivedAt
      if ("decide" in command) {
        decide(command.decide)
        continue
      }
      // An errand's batch must follow the records of the decisions before it.
      refused = (yield* store) ?? refused
      yield* command.errand(shard, log)
    }
    refused = (yield* store) ?? refused
    if (log.endOffset > endBefore) yield* log.committed
    // Even an answer that rests on no new record is void once the lease has run out, or a move is known.
    if (!log.isCurrent) return yield* Effect.fail(NOT_COORDINATOR)

    if (refused !== undefined) yield* report(refused)
    else if (log.endOffset > endBefore) failingSince = undefined
    yield* setAlarm(nextDeadline())
    yield* afterRound(refused === undefined)
    inbox.release(refused === undefined)
  })

  const refuseAll = (round: ReadonlyArray<Command<Shard>>, why: Refusal): Effect.Effect<void> =>
    Effect.map(drop(why), () => round.forEach((command) => command.refuse?.(why)))

  yield* Effect.addFinalizer(() => drop(UNAVAILABLE))
  while (true) {
    const round = yield* inbox.takeRound
    if (host.isElsewhere(index)) {
      yield* refuseAll(round, NOT_COORDINATOR)
      continue
    }
    if (loaded?.log.isCurrent === false) yield* drop(UNAVAILABLE)
    const isBackingOff = lostAt !== undefined && now() < lostAt + RELOAD_BACKOFF_MS
    const isWanted = machine.isEager || round.some(({ refuse }) => refuse !== undefined)
    if (loaded === undefined && (isBackingOff || !isWanted)) yield* refuseAll(round, UNAVAILABLE)
    else {
      yield* Effect.catch(playRound(round), (trouble) => {
        if (host.isElsewhere(index)) return refuseAll(round, NOT_COORDINATOR)
        lostAt = now()
        return Effect.andThen(refuseAll(round, UNAVAILABLE), report(trouble))
      })
    }
    if (loaded === undefined && machine.isEager) {
      const failingMs = now() - (failingSince ?? now())
      yield* setAlarm(now() + Math.min(UNASKED_RELOAD_MS_MAX, RELOAD_BACKOFF_MS + failingMs))
    }
  }
})
