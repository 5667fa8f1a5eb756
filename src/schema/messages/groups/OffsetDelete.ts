/** Forgets a group's offsets for topics that it no longer reads. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, string } from "../../wire/types.ts"

export const OffsetDelete = api({
  name: "OffsetDelete",
  key: 47,
  versions: [0, 0],
  flexibleSince: Infinity,
  request: {
    groupId: string,
    topics: array({ name: string, partitions: array({ partitionIndex: int32 }) })
  },
  response: {
    errorCode: int16,
    throttleTimeMs: int32.or(0),
    topics: array({ name: string, partitions: array({ partitionIndex: int32, errorCode: int16 }) }).or([])
  }
})
