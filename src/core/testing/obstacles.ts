/** What still stands between a group, or a log, and what a test waits for. Undefined means that nothing does. */
import type { TopicSettings } from "../../schema/settings/TopicSettings.ts"
import { summarize } from "../groups/describe.ts"
import { committedOffset, topicsInUse } from "../groups/offsets/topics.ts"
import type { Shard } from "../groups/Shard.ts"
import { type CompactedLog, planCompaction } from "../storage/compaction.ts"
import { planRetention } from "../storage/retention.ts"

const NO_GROUP = "there is no such group"

export const unstable = (shard: Shard, groupId: string, wanted: number | undefined): string | undefined => {
  const group = shard.groups.get(groupId)
  if (group === undefined) return wanted === 0 ? undefined : NO_GROUP
  const { groupState } = summarize(group)
  const { size } = (group.consumer ?? group.classic).members
  const isSettled = groupState === (wanted === 0 ? "Empty" : "Stable")
  return isSettled && size === (wanted ?? size) ? undefined : `it is ${groupState}, with ${size} member(s)`
}

export const topicsOfGroup = (shard: Shard, groupId: string): ReadonlyArray<string> => {
  const group = shard.groups.get(groupId)
  return group === undefined ? [] : [...new Set([...topicsInUse(group) ?? [], ...group.offsets.keys()])]
}

export interface Progress {
  readonly name: string
  readonly index: number
  readonly committed: number | undefined
}

/** How far the group has come in each partition of the topics, or why that cannot be told. */
export const progressOf = (
  shard: Shard,
  groupId: string,
  names: ReadonlyArray<string>
): ReadonlyArray<Progress> | string => {
  const progress: Array<Progress> = []
  const group = shard.groups.get(groupId)
  if (names.length === 0) return group === undefined ? NO_GROUP : "it reads no topic"
  for (const name of names) {
    const topic = shard.world.topicsByName.get(name)
    if (topic === undefined) return `there is no topic ${name}`
    for (let index = 0; index < topic.partitions.length; index++) {
      progress.push({ name, index, committed: committedOffset(group, topic, index) })
    }
  }
  return progress
}

export const isUpkeepDue = (
  log: CompactedLog,
  settings: TopicSettings,
  nowMs: number,
  hasCleaner: boolean
): boolean => {
  const policy = settings["cleanup.policy"]
  return policy.includes("delete") && planRetention(log, settings, nowMs).deleteBefore > log.startOffset
    || hasCleaner && policy.includes("compact") && planCompaction(log, settings, nowMs)._tag !== "Wait"
}
