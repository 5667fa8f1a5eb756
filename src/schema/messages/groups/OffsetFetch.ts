/** Reads committed offsets: of one group up to version 7, and of a list from 8. Null topics means all of them. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int64, NO_UUID, string, uuid } from "../../wire/types.ts"

const topic = { name: string.until(9).or(""), topicId: uuid.since(10).or(NO_UUID) }

const wanted = array({ ...topic, partitionIndexes: arrayOf(int32) }).nullable(2).or(null)

const found = array({
  ...topic,
  partitions: array({
    partitionIndex: int32,
    committedOffset: int64,
    committedLeaderEpoch: int32.since(5).or(-1),
    metadata: string.nullable(),
    errorCode: int16
  })
})

export const OffsetFetch = api({
  name: "OffsetFetch",
  key: 9,
  versions: [1, 10],
  flexibleSince: 6,
  request: {
    groupId: string.until(7).or(""),
    topics: wanted.until(7),
    groups: array({
      groupId: string,
      memberId: string.since(9).nullable().or(null),
      memberEpoch: int32.since(9).or(-1),
      topics: wanted
    }).since(8).or([]),
    requireStable: boolean.since(7).or(false)
  },
  response: {
    throttleTimeMs: int32.since(3).or(0),
    topics: found.until(7).or([]),
    errorCode: int16.since(2).until(7).or(0),
    groups: array({ groupId: string, topics: found, errorCode: int16 }).since(8).or([])
  }
})
