/** The group coordinator's state machine, as `shardLoop` runs it. */
import * as Effect from "effect/Effect"
import { type Rebalance, Shard, type World } from "../../core/groups/Shard.ts"
import { advance, finishLoading, nextDeadline, rollBack } from "../../core/groups/upkeep.ts"
import { decodeGroupRecord, encodeGroupRecord } from "../../schema/groups/GroupRecord.ts"
import { offsetsTopic } from "../../schema/groups/offsetsTopic.ts"
import type { Machine } from "../coordinators/Machine.ts"
import { type ShardLog, storeRecords } from "../coordinators/shardLog.ts"

const storeChanges = Effect.fnUntraced(function*(shard: Shard, log: ShardLog) {
  const changes = shard.takeChanges()
  const { count, refused } = yield* storeRecords(log, changes, encodeGroupRecord, shard.timestamp)
  for (const { record } of changes.slice(0, count)) shard.pending.override(record)
  if (refused !== undefined) rollBack(shard, changes.slice(count))
  return refused
})

export const groupMachine = (
  world: World & { readonly shards: Set<Shard> },
  logRebalance: (rebalance: Rebalance) => Effect.Effect<void>
): Machine<Shard> => ({
  subject: "Groups",
  topic: () => offsetsTopic(world.settings),
  isEager: false,
  load: Effect.fnUntraced(function*({ log, servingSince, times }) {
    const shard = new Shard(world)
    yield* log.load((bytes, heldBy) => {
      const record = decodeGroupRecord(bytes)
      if (record === undefined) return
      if (heldBy !== undefined) return shard.pending.hold(heldBy, record)
      shard.apply(record)
      shard.pending.override(record)
    })
    Object.assign(shard, times())
    finishLoading(shard, servingSince())
    yield* Effect.acquireRelease(
      Effect.sync(() => world.shards.add(shard)),
      () => Effect.sync(() => world.shards.delete(shard))
    )
    return {
      shard,
      advance: (due) => advance(shard, due),
      decide: (decision) => {
        decision(shard)
        shard.settle()
      },
      store: Effect.suspend(() => shard.hasChanges ? storeChanges(shard, log) : Effect.undefined),
      nextDeadline: () => nextDeadline(shard),
      afterRound: (isStored) => {
        const rebalances = shard.takeRebalances()
        // A decision that was not stored has been taken back.
        return isStored && rebalances.length > 0
          ? Effect.forEach(rebalances, logRebalance, { discard: true })
          : Effect.void
      }
    }
  })
})
