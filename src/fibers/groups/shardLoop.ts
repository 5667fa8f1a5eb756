/**
 * The only owner of a shard. Each round it takes what is waiting, decides it all, stores the records with one sync,
 * and releases the answers. So no answer rests on anything that a crash could undo.
 */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import type * as Scope from "effect/Scope"
import { type Rebalance, Shard, type World } from "../../core/groups/Shard.ts"
import { advance, finishLoading, nextDeadline } from "../../core/groups/upkeep.ts"
import { OFFSETS_TOPIC } from "../../schema/groups/offsetsTopic.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Partition } from "../../services/log/Topics.ts"
import type { Command, Inbox } from "./Inbox.ts"
import { loadShard, storeChanges } from "./shardLog.ts"

/** Clients retry at once, and a load may read a long way before it fails. */
const RELOAD_BACKOFF_MS = 1000

export interface ShardHost {
  readonly world: World & { readonly shards: Set<Shard> }
  /** Creates the offsets topic if it must. */
  readonly partition: (index: number) => Effect.Effect<Partition, Refusal>
  readonly now: () => number
  readonly timestamp: () => number
  readonly startedAt: number
  readonly logRebalance: (rebalance: Rebalance) => Effect.Effect<void>
}

interface Loaded {
  readonly shard: Shard
  readonly partition: Partition
}

/** Wakes the loop at a deadline. One that has moved later is left to ring early, which costs only an empty round. */
const makeAlarm = Effect.fnUntraced(function*(host: ShardHost, inbox: Inbox) {
  const timer = yield* FiberHandle.make<void, never>()
  let setFor = Infinity
  const ring = Effect.sync(() => {
    setFor = Infinity
    inbox.notify(() => {})
  })
  return (deadline: number): Effect.Effect<unknown> => {
    if (deadline >= setFor) return Effect.void
    setFor = deadline
    const sleep = Effect.suspend(() => deadline <= host.now() ? Effect.void : Effect.sleep(deadline - host.now()))
    return FiberHandle.run(timer, Effect.andThen(sleep, ring))
  }
})

export const shardLoop: (host: ShardHost, index: number, inbox: Inbox) => Effect.Effect<never, never, Scope.Scope> =
  Effect.fnUntraced(function*(host: ShardHost, index: number, inbox: Inbox) {
    const setAlarm = yield* makeAlarm(host, inbox)
    let loaded: Loaded | undefined
    /** When the shard was last dropped, or failed to load. */
    let lostAt: number | undefined
    let isFailing = false

    /** Says so once, not for each request that meets the same trouble. */
    const report = (trouble: Refusal | undefined): Effect.Effect<void> => {
      const isNews = trouble !== undefined && !isFailing
      isFailing = trouble !== undefined
      if (!isNews) return Effect.void
      return Effect.logWarning(`Groups in ${OFFSETS_TOPIC}-${index} cannot be served. ${trouble.errorMessage ?? ""}`)
    }

    const setTime = (shard: Shard): void => {
      shard.now = host.now()
      shard.timestamp = host.timestamp()
    }

    const drop = (): void => {
      if (loaded !== undefined) host.world.shards.delete(loaded.shard)
      loaded = undefined
      inbox.refuseDecided()
    }

    const load = Effect.gen(function*() {
      const partition = yield* host.partition(index)
      const shard = new Shard(host.world)
      yield* loadShard(shard, partition)
      setTime(shard)
      finishLoading(shard, lostAt === undefined ? host.startedAt : shard.now)
      host.world.shards.add(shard)
      return loaded = { shard, partition }
    })

    const playRound = Effect.fnUntraced(function*(round: ReadonlyArray<Command>) {
      const { partition, shard } = loaded ?? (yield* load)
      setTime(shard)
      for (const command of round) {
        advance(shard, command.arrivedAt)
        command.run(shard)
        shard.settle()
      }
      const refused = shard.hasChanges ? yield* Effect.tap(storeChanges(shard, partition), report) : undefined
      yield* setAlarm(nextDeadline(shard))
      inbox.release(refused === undefined)
      const rebalances = shard.takeRebalances()
      // A decision that was not stored has been taken back.
      if (refused === undefined) { for (const rebalance of rebalances) yield* host.logRebalance(rebalance) }
    })

    yield* Effect.addFinalizer(() => Effect.sync(drop))
    while (true) {
      const round = yield* inbox.takeRound
      const refuseRound = (): void => round.forEach((command) => command.refuse?.())
      if (loaded?.partition.topic.isDeleted) drop()
      const isBackingOff = lostAt !== undefined && host.now() < lostAt + RELOAD_BACKOFF_MS
      if (loaded === undefined && (isBackingOff || round.every(({ refuse }) => refuse === undefined))) refuseRound()
      else {
        yield* Effect.catch(playRound(round), (trouble) => {
          lostAt = host.now()
          drop()
          refuseRound()
          return report(trouble)
        })
      }
    }
  })
