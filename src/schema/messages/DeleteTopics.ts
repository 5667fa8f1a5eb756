import { api } from "../wire/Api.ts"
import { array, arrayOf, int16, int32, NO_UUID, string, uuid } from "../wire/types.ts"

export const DeleteTopics = api({
  name: "DeleteTopics",
  key: 20,
  versions: [1, 6],
  flexibleSince: 4,
  request: {
    topics: array({ name: string.nullable().or(null), topicId: uuid.or(NO_UUID) }).since(6).or([]),
    topicNames: arrayOf(string).until(5).or([]),
    timeoutMs: int32.or(60_000)
  },
  response: {
    throttleTimeMs: int32.or(0),
    responses: array({
      name: string.nullable(6),
      topicId: uuid.since(6).or(NO_UUID),
      errorCode: int16.or(0),
      errorMessage: string.since(5).nullable().or(null)
    })
  }
})
