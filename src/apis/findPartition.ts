/** From a request's way of naming a partition to the partition, or to the error code that Kafka gives. */
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../schema/wire/Refusal.ts"
import { type LiveTopic, type Partition, type Topics } from "../services/log/Topics.ts"

const UNKNOWN_ID = refusal(ErrorCode.UnknownTopicId)
const UNKNOWN = refusal(ErrorCode.UnknownTopicOrPartition)
const NOT_LEADER = refusal(ErrorCode.NotLeaderOrFollower)
const NO_EPOCH = -1

export const isRefusal = (value: object): value is Refusal => "errorCode" in value

export const topicByName = (topics: Topics["Service"], name: string): LiveTopic | Refusal =>
  topics.byName.get(name) ?? UNKNOWN

export const topicById = (topics: Topics["Service"], id: string): LiveTopic | Refusal =>
  topics.byId.get(id) ?? UNKNOWN_ID

/** `leaderEpoch` is the one that the client believes to be current. */
export const partitionOf = (
  topic: LiveTopic | Refusal,
  index: number,
  leaderEpoch: number = NO_EPOCH
): Partition | Refusal => {
  if (isRefusal(topic)) return topic
  if (index < 0 || index >= topic.partitions.length) return UNKNOWN
  const partition = topic.partitions[index]
  const epoch = partition.leader?.epoch
  if (epoch === undefined || !partition.isLedHere) return NOT_LEADER
  if (leaderEpoch === NO_EPOCH || leaderEpoch === epoch) return partition
  return refusal(leaderEpoch < epoch ? ErrorCode.FencedLeaderEpoch : ErrorCode.UnknownLeaderEpoch)
}
