/** OffsetDelete: an offset may go only if no member reads its topic. */
import { CONSUMER_PROTOCOL_TYPE } from "../../../schema/groups/subscription.ts"
import type { OffsetDelete } from "../../../schema/messages/groups/OffsetDelete.ts"
import type { RequestOf, ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { recordClassic } from "../classic/rebalance.ts"
import { eraseOffset } from "../removal.ts"
import type { Shard } from "../Shard.ts"
import { missingPartitionCode, topicsInUse } from "./topics.ts"

export const deleteOffsets = (
  shard: Shard,
  { groupId, topics }: RequestOf<typeof OffsetDelete>
): ResponseOf<typeof OffsetDelete> => {
  if (groupId === "") return { errorCode: ErrorCode.InvalidGroupId }
  if (!shard.knows(groupId)) return { errorCode: ErrorCode.GroupIdNotFound }
  const group = shard.touch(groupId)
  const { classic, consumer, offsets } = group
  if (classic.state !== "Empty" && classic.protocolType !== CONSUMER_PROTOCOL_TYPE) {
    return { errorCode: ErrorCode.NonEmptyGroup }
  }
  // A group that consists only of its offsets must outlast them.
  if (consumer === undefined && classic.stored === null && classic.state === "Empty") recordClassic(shard, group)

  const inUse = topicsInUse(group)
  const erase = (name: string, partition: number): ErrorCode => {
    const missing = missingPartitionCode(shard.world.topicsByName.get(name), partition, 0)
    if (missing !== ErrorCode.None) return missing
    if (inUse === undefined || inUse.has(name)) return ErrorCode.GroupSubscribedToTopic
    if (offsets.get(name)?.has(partition) || shard.pending.has(groupId, name, partition)) {
      eraseOffset(shard, groupId, name, partition)
    }
    return ErrorCode.None
  }
  return {
    errorCode: ErrorCode.None,
    topics: topics.map(({ name, partitions }) => ({
      name,
      partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode: erase(name, partitionIndex) }))
    }))
  }
}
