/** OffsetFetch, for one group. A partition with no commit, or of no known group, reads as -1. */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import type { OffsetFetch } from "../../../schema/messages/groups/OffsetFetch.ts"
import type { RequestOf, ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import type { Group } from "../Group.ts"
import type { Shard } from "../Shard.ts"
import { findTopic, isOfLiveTopic, TOPIC_IDS_SINCE } from "./topics.ts"

export type GroupQuery = RequestOf<typeof OffsetFetch>["groups"][number]
export type GroupOffsets = NonNullable<ResponseOf<typeof OffsetFetch>["groups"]>[number]
type PartitionOffset = GroupOffsets["topics"][number]["partitions"][number]

export const noOffset = (partitionIndex: number, errorCode: ErrorCode): PartitionOffset => ({
  partitionIndex,
  committedOffset: -1,
  metadata: "",
  errorCode
})

const found = (partitionIndex: number, { leaderEpoch, metadata, offset }: Stored<"Offset">): PartitionOffset => ({
  partitionIndex,
  committedOffset: offset,
  committedLeaderEpoch: leaderEpoch,
  metadata,
  errorCode: ErrorCode.None
})

/** Anyone may read offsets, but a member that names itself must be current. */
const checkReader = (group: Group | undefined, { memberEpoch, memberId }: GroupQuery): ErrorCode => {
  if (group?.consumer === undefined || memberId === null && memberEpoch < 0) return ErrorCode.None
  const progress = group.consumer.progress.get(memberId ?? "")
  if (progress === undefined) return ErrorCode.UnknownMemberId
  return progress.epoch === memberEpoch ? ErrorCode.None : ErrorCode.StaleMemberEpoch
}

type IsUnstable = (topic: string, partition: number) => boolean

const everyOffset = (shard: Shard, group: Group | undefined, isUnstable: IsUnstable): GroupOffsets["topics"] =>
  [...group?.offsets ?? []].flatMap(([name, offsets]) => {
    const topic = shard.world.topicsByName.get(name)
    shard.cost += 1 + offsets.size
    const partitions = [...offsets].filter(([, offset]) => isOfLiveTopic(topic, offset)).map(([index, offset]) =>
      isUnstable(name, index) ? noOffset(index, ErrorCode.UnstableOffsetCommit) : found(index, offset)
    )
    return partitions.length === 0 ? [] : [{ name, topicId: topic?.id, partitions }]
  })

/** With `requireStable`, an offset that an open transaction may yet replace is withheld, and the client asks again. */
export const fetchOffsets = (
  shard: Shard,
  query: GroupQuery,
  version: number,
  requireStable: boolean = false
): GroupOffsets => {
  const { groupId } = query
  const group = shard.groups.get(groupId)
  const errorCode = checkReader(group, query)
  if (errorCode !== ErrorCode.None) return { groupId, errorCode, topics: [] }
  const isUnstable: IsUnstable = (topic, partition) => requireStable && shard.pending.has(groupId, topic, partition)
  if (query.topics === null) return { groupId, errorCode, topics: everyOffset(shard, group, isUnstable) }

  // A partition that is asked for again is not answered again: its metadata could make a small request a huge answer.
  const answered = new Set<Stored<"Offset">>()
  const topics = query.topics.map((wanted) => {
    const topic = findTopic(shard.world, wanted, version)
    shard.cost += 1 + wanted.partitionIndexes.length
    const offsets = topic && group?.offsets.get(topic.name)
    const absence = topic === undefined && version >= TOPIC_IDS_SINCE ? ErrorCode.UnknownTopicId : ErrorCode.None
    const partitions = wanted.partitionIndexes.flatMap((index) => {
      if (topic !== undefined && isUnstable(topic.name, index)) return noOffset(index, ErrorCode.UnstableOffsetCommit)
      const offset = offsets?.get(index)
      if (offset === undefined || !isOfLiveTopic(topic, offset)) return noOffset(index, absence)
      if (answered.has(offset)) return []
      answered.add(offset)
      return found(index, offset)
    })
    return { name: wanted.name, topicId: wanted.topicId, partitions }
  })
  return { groupId, errorCode, topics }
}
