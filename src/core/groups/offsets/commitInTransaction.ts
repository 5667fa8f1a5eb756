/** TxnOffsetCommit: as OffsetCommit, but the offsets are only proposed, and a producer need not name a member. */
import { TXN_OFFSETS_BY_ID_SINCE, type TxnOffsetCommit } from "../../../schema/messages/transactions/TxnOffsetCommit.ts"
import type { RequestOf, ResponseOf } from "../../../schema/wire/Api.ts"
import { ErrorCode } from "../../../schema/wire/ErrorCode.ts"
import { identifyCurrent } from "../classic/members.ts"
import { recordBytes } from "../footprint.ts"
import { hasMembers } from "../Group.ts"
import { ID_LENGTH_MAX } from "../limits.ts"
import type { Shard } from "../Shard.ts"
import { answerEach, checkConsumerMember, fits, offsetRecord } from "./commit.ts"
import type { OffsetRecord } from "./PendingOffsets.ts"
import { TOPIC_IDS_SINCE } from "./topics.ts"

type Request = RequestOf<typeof TxnOffsetCommit>

/** They are stored as one batch. */
export const TRANSACTIONAL_COMMIT_BYTES_MAX = 16 * 2 ** 20

export interface Proposal {
  readonly offsets: ReadonlyArray<OffsetRecord>
  /** As it will be if they are stored. */
  readonly response: ResponseOf<typeof TxnOffsetCommit>
}

/** `asVersion` is the version of OffsetCommit that names topics, and words its errors, as this request does. */
const checkCommitter = (shard: Shard, request: Request, asVersion: number): ErrorCode => {
  const { generationId, groupId, instanceId, memberId } = request
  if (groupId.length > ID_LENGTH_MAX) return ErrorCode.InvalidGroupId
  const group = shard.groups.get(groupId)
  const isAnonymous = memberId === "" && instanceId === null
  if (generationId < 0 && (isAnonymous || group === undefined || !hasMembers(group))) return ErrorCode.None
  const isRecent = asVersion >= TOPIC_IDS_SINCE
  if (group === undefined) return isRecent ? ErrorCode.GroupIdNotFound : ErrorCode.IllegalGeneration
  if (group.consumer === undefined) {
    const member = identifyCurrent(group.classic, request)
    return typeof member === "number" ? member : ErrorCode.None
  }
  const verdict = checkConsumerMember(shard, group.consumer, request, asVersion)
  return verdict === ErrorCode.StaleMemberEpoch && !isRecent ? ErrorCode.IllegalGeneration : verdict
}

export const proposeOffsets = (shard: Shard, request: Request, version: number): Proposal => {
  const asVersion = version >= TXN_OFFSETS_BY_ID_SINCE ? TOPIC_IDS_SINCE : TOPIC_IDS_SINCE - 1
  const offsets: Array<OffsetRecord> = []
  let bytes = 0
  const response = answerEach(shard, request, asVersion, checkCommitter(shard, request, asVersion), (topic, commit) => {
    const record = offsetRecord(shard, request.groupId, topic, commit, -1)
    if (typeof record === "number") return record
    bytes += recordBytes(record) + request.groupId.length + topic.name.length
    if (bytes > TRANSACTIONAL_COMMIT_BYTES_MAX || !fits(shard, record, bytes)) {
      return ErrorCode.InvalidCommitOffsetSize
    }
    offsets.push(record)
    return ErrorCode.None
  })
  return { offsets, response }
}
