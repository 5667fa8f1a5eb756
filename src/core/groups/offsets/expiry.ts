/** Removes offsets that have outlived their retention or their topic, and empty groups that have none left. */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import { type Group, hasMembers } from "../Group.ts"
import { eraseMembership, eraseOffset } from "../removal.ts"
import type { Shard } from "../Shard.ts"
import { isOfLiveTopic, topicsInUse } from "./topics.ts"

const MINUTE_MS = 60_000

/** An offset's retention counts from when its classic group emptied, and otherwise from its commit. */
const expiryOf = ({ classic }: Group, offset: Stored<"Offset">, retentionMs: number): number => {
  if (offset.expiresAtMs !== -1) return offset.expiresAtMs
  const emptiedAtMs = classic.state === "Empty" && classic.protocolType !== "" ? classic.stored?.changedAtMs ?? -1 : -1
  return retentionMs + (emptiedAtMs === -1 ? offset.committedAtMs : emptiedAtMs)
}

/** Returns the time at which the first of the offsets that remain will expire. */
const sweepGroup = (shard: Shard, group: Group, isTidying: boolean): number => {
  const retentionMs = shard.world.settings["offsets.retention.minutes"] * MINUTE_MS
  const { pending, state } = group.classic
  const inUse = state === "Empty" || state === "Stable" ? topicsInUse(group) : undefined
  let firstExpiry = Infinity
  for (const [name, offsets] of group.offsets) {
    const topic = shard.world.topicsByName.get(name)
    const isInUse = inUse === undefined || inUse.has(name)
    for (const [partition, offset] of offsets) {
      // Its tombstone would take the offset that waits with it. The marker plans another sweep.
      if (shard.pending.has(group.id, name, partition)) continue
      const expiry = isInUse ? Infinity : expiryOf(group, offset, retentionMs)
      if (expiry <= shard.timestamp || !isOfLiveTopic(topic, offset)) eraseOffset(shard, group.id, name, partition)
      else firstExpiry = Math.min(firstExpiry, expiry)
    }
  }
  if (group.offsets.size > 0 || hasMembers(group)) return firstExpiry
  if (pending.size > 0 || !isTidying) return shard.timestamp
  eraseMembership(shard, group)
  return Infinity
}

/**
 * A sweep that is not `isTidying` came early, for a load or a deleted topic, and leaves empty groups for the next.
 * No sweep is planned while nothing could expire: any new record plans one.
 */
export const sweep = (shard: Shard, isTidying: boolean): void => {
  let firstExpiry = Infinity
  for (const group of shard.groups.values()) firstExpiry = Math.min(firstExpiry, sweepGroup(shard, group, isTidying))
  const intervalMs = shard.world.settings["offsets.retention.check.interval.ms"]
  const next = shard.now + Math.max(intervalMs, firstExpiry - shard.timestamp)
  shard.sweepAt = isTidying ? next : Math.min(shard.sweepAt, next)
  shard.settle()
}
