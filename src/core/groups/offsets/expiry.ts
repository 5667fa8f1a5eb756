/** Removes offsets that have outlived their retention or their topic, and empty groups that have none left. */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import { type Steps } from "../../Steps.ts"
import { type Group, hasMembers } from "../Group.ts"
import { eraseMembership, eraseOffset } from "../removal.ts"
import type { Shard } from "../Shard.ts"
import { isOfLiveTopic, topicsInUse } from "./topics.ts"

const MINUTE_MS = 60_000
const SWEEP = "sweep"
const OFFSET_COST = 0.25
/** A deleted topic has every shard do this much in one turn. */
const FIRST_SLICE_COST = 200

/** An offset's retention counts from when its classic group emptied, and otherwise from its commit. */
const expiryOf = ({ classic }: Group, offset: Stored<"Offset">, retentionMs: number): number => {
  if (offset.expiresAtMs !== -1) return offset.expiresAtMs
  const emptiedAtMs = classic.state === "Empty" && classic.protocolType !== "" ? classic.stored?.changedAtMs ?? -1 : -1
  return retentionMs + (emptiedAtMs === -1 ? offset.committedAtMs : emptiedAtMs)
}

const readersOf = (group: Group): ReadonlySet<string> | undefined =>
  group.classic.state === "Empty" || group.classic.state === "Stable" ? topicsInUse(group) : undefined

/** Any other record plans a sweep. */
const withoutPlanning = (shard: Shard, erase: () => void): void => {
  const { sweepAt } = shard
  erase()
  shard.sweepAt = sweepAt
}

/** Yields whether anything is left that time alone will remove. */
function* sweepingGroup(shard: Shard, group: Group, isTidying: boolean): Steps<boolean> {
  const retentionMs = shard.world.settings["offsets.retention.minutes"] * MINUTE_MS
  let mayExpire = false
  let inUse = readersOf(group)
  let { decisions } = shard
  for (const [name, offsets] of group.offsets) {
    for (const [partition, offset] of offsets) {
      // Its tombstone would take the offset that waits with it. The marker plans another sweep.
      if (!shard.pending.has(group.id, name, partition)) {
        const expiry = inUse === undefined || inUse.has(name) ? Infinity : expiryOf(group, offset, retentionMs)
        if (expiry <= shard.timestamp || !isOfLiveTopic(shard.world.topicsByName.get(name), offset)) {
          withoutPlanning(shard, () => eraseOffset(shard, group.id, name, partition))
        } else mayExpire ||= expiry < Infinity
      }
      yield OFFSET_COST
      if (decisions === shard.decisions) continue
      // Others have had the shard meanwhile.
      if (shard.groups.get(group.id) !== group) return mayExpire
      decisions = shard.decisions
      inUse = readersOf(group)
    }
  }
  if (group.offsets.size > 0 || hasMembers(group)) return mayExpire
  if (group.classic.pending.size > 0 || !isTidying) return true
  withoutPlanning(shard, () => eraseMembership(shard, group))
  return false
}

function* sweeping(shard: Shard): Steps<void> {
  while (shard.wantedSweep !== undefined) {
    const { isTidying } = shard.wantedSweep
    shard.wantedSweep = undefined
    for (const group of shard.groups.values()) {
      // Not for the time of its expiry: that is by the date, which may be set anew while a deadline runs on.
      if (yield* sweepingGroup(shard, group, isTidying)) shard.planSweep()
      yield 1 + group.classic.members.size
    }
  }
}

/**
 * Begins a sweep, or has one follow the one that is under way. One that is not `isTidying` came early, for a load or a
 * deleted topic, and leaves empty groups for the next. None is planned while nothing could expire: any new record plans one.
 */
export const sweep = (shard: Shard, isTidying: boolean): void => {
  if (isTidying) shard.sweepAt = Infinity
  shard.deletionsSwept = shard.world.deletions
  shard.wantedSweep = { isTidying: isTidying || shard.wantedSweep?.isTidying === true }
  if (!shard.chores.has(SWEEP)) shard.work(SWEEP, sweeping(shard), FIRST_SLICE_COST)
  shard.settle()
}
