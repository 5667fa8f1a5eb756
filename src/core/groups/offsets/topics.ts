/** How offsets relate to the broker's topics, and to the topics that a group reads. */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import { CONSUMER_PROTOCOL_TYPE, topicsOfSubscription } from "../../../schema/groups/subscription.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../../../schema/wire/types.ts"
import { metadataOf } from "../classic/members.ts"
import { subscribedTopicNames } from "../consumer/membership.ts"
import type { Group } from "../Group.ts"
import type { KnownTopic, World } from "../Shard.ts"

/** In both OffsetCommit and OffsetFetch. */
export const TOPIC_IDS_SINCE = 10

export const findTopic = (
  world: World,
  wanted: { readonly name: string; readonly topicId: string },
  version: number
): KnownTopic | undefined =>
  version >= TOPIC_IDS_SINCE ? world.topicsById.get(wanted.topicId) : world.topicsByName.get(wanted.name)

export const missingPartitionCode = (topic: KnownTopic | undefined, partition: number, version: number): ErrorCode => {
  if (topic === undefined && version >= TOPIC_IDS_SINCE) return ErrorCode.UnknownTopicId
  const exists = topic !== undefined && partition >= 0 && partition < topic.partitions.length
  return exists ? ErrorCode.None : ErrorCode.UnknownTopicOrPartition
}

/** An offset dies with its topic, even if another has since taken the name. */
export const isOfLiveTopic = (topic: KnownTopic | undefined, offset: Stored<"Offset">): boolean =>
  topic !== undefined && (offset.topicId === topic.id || offset.topicId === NO_UUID)

export const committedOffset = (group: Group | undefined, topic: KnownTopic, index: number): number | undefined => {
  const stored = group?.offsets.get(topic.name)?.get(index)
  return stored !== undefined && isOfLiveTopic(topic, stored) ? stored.offset : undefined
}

/** The topics that the group's members read, or undefined where that cannot be told. */
export const topicsInUse = ({ classic, consumer }: Group): ReadonlySet<string> | undefined => {
  if (consumer !== undefined) return subscribedTopicNames(consumer)
  const names = new Set<string>()
  if (classic.state !== "Empty" && classic.protocolType !== CONSUMER_PROTOCOL_TYPE) return undefined
  for (const member of classic.members.values()) {
    const topics = topicsOfSubscription(metadataOf(member, classic.protocolName))
    if (topics === undefined) return undefined
    for (const name of topics) names.add(name)
  }
  return names
}
