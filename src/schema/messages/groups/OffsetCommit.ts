/** Stores how far a group has read. Topics go by name up to version 9, and by id from 10. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, int64, NO_UUID, string, uuid } from "../../wire/types.ts"

const topic = { name: string.until(9).or(""), topicId: uuid.since(10).or(NO_UUID) }

export const OffsetCommit = api({
  name: "OffsetCommit",
  key: 8,
  versions: [2, 10],
  flexibleSince: 8,
  request: {
    groupId: string,
    /** A classic generation, or a member epoch. */
    generationId: int32.or(-1),
    memberId: string.or(""),
    instanceId: string.since(7).nullable().or(null),
    retentionTimeMs: int64.until(4).or(-1),
    topics: array({
      ...topic,
      partitions: array({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: int32.since(6).or(-1),
        committedMetadata: string.nullable().or(null)
      })
    })
  },
  response: {
    throttleTimeMs: int32.since(3).or(0),
    topics: array({ ...topic, partitions: array({ partitionIndex: int32, errorCode: int16 }) })
  }
})
