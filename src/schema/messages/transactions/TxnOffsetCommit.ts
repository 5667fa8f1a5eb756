/** Stores offsets that count only if their transaction commits. Topics go by name up to version 5, and by id from 6. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, int64, NO_UUID, string, uuid } from "../../wire/types.ts"

export const TXN_OFFSETS_BY_ID_SINCE = 6

const topic = {
  name: string.until(TXN_OFFSETS_BY_ID_SINCE - 1).or(""),
  topicId: uuid.since(TXN_OFFSETS_BY_ID_SINCE).or(NO_UUID)
}

export const TxnOffsetCommit = api({
  name: "TxnOffsetCommit",
  key: 28,
  versions: [0, 6],
  flexibleSince: 3,
  request: {
    transactionalId: string,
    groupId: string,
    producerId: int64,
    producerEpoch: int16,
    /** A classic generation, or a member epoch. */
    generationId: int32.since(3).or(-1),
    memberId: string.since(3).or(""),
    instanceId: string.since(3).nullable().or(null),
    topics: array({
      ...topic,
      partitions: array({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: int32.since(2).or(-1),
        committedMetadata: string.nullable().or(null)
      })
    })
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({ ...topic, partitions: array({ partitionIndex: int32, errorCode: int16 }) })
  }
})
