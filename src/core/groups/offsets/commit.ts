/** OffsetCommit: only a group's current members may move its offsets, or anyone while it has none. */
import type { Stored } from "../../../schema/groups/GroupRecord.ts"
import type { OffsetCommit } from "../../../schema/messages/groups/OffsetCommit.ts"
import type { RequestOf, ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { identifyCurrent } from "../classic/members.ts"
import { recordBytes } from "../footprint.ts"
import { type Caller, type ConsumerGroup, type Group, hasMembers } from "../Group.ts"
import { ID_LENGTH_MAX } from "../limits.ts"
import type { KnownTopic, Shard } from "../Shard.ts"
import type { OffsetRecord } from "./PendingOffsets.ts"
import { findTopic, missingPartitionCode } from "./topics.ts"

type CommitRequest = RequestOf<typeof OffsetCommit>
type Committer = Omit<CommitRequest, "retentionTimeMs">
type CommitResponse = ResponseOf<typeof OffsetCommit>
type Commit = CommitRequest["topics"][number]["partitions"][number]

const MEMBER_EPOCHS_SINCE = 9

const checkClassicMember = (shard: Shard, group: Group, request: CommitRequest, caller: Caller): ErrorCode => {
  const member = identifyCurrent(group.classic, request)
  if (typeof member === "number") return member
  if (group.classic.state === "CompletingRebalance") return ErrorCode.RebalanceInProgress
  shard.renew(group, member.session, member.sessionTimeoutMs, caller)
  return ErrorCode.None
}

/** A commit may cross the heartbeat that raises its epoch. It stands if the member held its partitions even then. */
const heldAllSince = (shard: Shard, progress: Stored<"Progress">, request: Committer, version: number): boolean => {
  const held = new Set<string>()
  for (const { epochs, partitions, topicId } of [...progress.assigned, ...progress.revoking]) {
    for (const [at, partition] of partitions.entries()) {
      if ((epochs?.[at] ?? progress.epoch) <= request.generationId) held.add(`${topicId}:${partition}`)
    }
  }
  return request.topics.every((wanted) => {
    const topic = findTopic(shard.world, wanted, version)
    return topic === undefined || wanted.partitions.every((each) => held.has(`${topic.id}:${each.partitionIndex}`))
  })
}

export const checkConsumerMember = (
  shard: Shard,
  group: ConsumerGroup,
  request: Committer,
  version: number
): ErrorCode => {
  const progress = group.progress.get(request.memberId)
  if (progress === undefined) return ErrorCode.UnknownMemberId
  if (version < MEMBER_EPOCHS_SINCE) return ErrorCode.UnsupportedVersion
  const isCurrent = request.generationId === progress.epoch
    || request.generationId < progress.epoch && heldAllSince(shard, progress, request, version)
  return isCurrent ? ErrorCode.None : ErrorCode.StaleMemberEpoch
}

const checkCommitter = (shard: Shard, request: CommitRequest, caller: Caller): ErrorCode => {
  if (request.groupId.length > ID_LENGTH_MAX) return ErrorCode.InvalidGroupId
  const group = shard.groups.get(request.groupId)
  if (request.generationId < 0 && (group === undefined || !hasMembers(group))) return ErrorCode.None
  if (group === undefined) {
    return caller.version >= MEMBER_EPOCHS_SINCE ? ErrorCode.GroupIdNotFound : ErrorCode.IllegalGeneration
  }
  return group.consumer === undefined
    ? checkClassicMember(shard, group, request, caller)
    : checkConsumerMember(shard, group.consumer, request, caller.version)
}

export const offsetRecord = (
  shard: Shard,
  groupId: string,
  topic: KnownTopic,
  commit: Commit,
  retentionTimeMs: number
): OffsetRecord | ErrorCode => {
  const metadata = commit.committedMetadata ?? ""
  if (metadata.length > shard.world.settings["offset.metadata.max.bytes"]) return ErrorCode.OffsetMetadataTooLarge
  const value: Stored<"Offset"> = {
    offset: commit.committedOffset,
    leaderEpoch: commit.committedLeaderEpoch,
    metadata,
    committedAtMs: shard.timestamp,
    expiresAtMs: retentionTimeMs === -1 ? -1 : Math.max(0, shard.timestamp + retentionTimeMs),
    topicId: topic.id
  }
  return { _tag: "Offset", groupId, topic: topic.name, partition: commit.partitionIndex, value }
}

/** At the limit, those who only move an offset carry on. */
export const fits = (shard: Shard, { groupId, partition, topic, value }: OffsetRecord, bytes: number): boolean => {
  const former = shard.groups.get(groupId)?.offsets.get(topic)?.get(partition)
  return former !== undefined && former.metadata.length >= value!.metadata.length || shard.hasRoom(groupId, bytes)
}

/** `take` sees each offset whose partition exists, unless `verdict` refuses them all. */
export const answerEach = (
  shard: Shard,
  request: Committer,
  version: number,
  verdict: ErrorCode,
  take: (topic: KnownTopic, commit: Commit) => ErrorCode
): CommitResponse => ({
  topics: request.topics.map((wanted) => {
    const topic = findTopic(shard.world, wanted, version)
    return {
      name: wanted.name,
      topicId: wanted.topicId,
      partitions: wanted.partitions.map((commit) => ({
        partitionIndex: commit.partitionIndex,
        errorCode: missingPartitionCode(topic, commit.partitionIndex, version) || verdict || take(topic!, commit)
      }))
    }
  })
})

export const commitOffsets = (shard: Shard, request: CommitRequest, caller: Caller): CommitResponse =>
  answerEach(shard, request, caller.version, checkCommitter(shard, request, caller), (topic, commit) => {
    const { groupId, retentionTimeMs } = request
    const record = offsetRecord(shard, groupId, topic, commit, retentionTimeMs)
    if (typeof record === "number") return record
    if (!fits(shard, record, recordBytes(record))) return ErrorCode.InvalidCommitOffsetSize
    shard.record(record)
    return ErrorCode.None
  })
