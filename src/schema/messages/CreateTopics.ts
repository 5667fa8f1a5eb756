import { api } from "../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int8, NO_UUID, string, uuid } from "../wire/types.ts"

export const CreateTopics = api({
  name: "CreateTopics",
  key: 19,
  versions: [2, 7],
  flexibleSince: 5,
  request: {
    topics: array({
      name: string,
      numPartitions: int32.or(-1),
      replicationFactor: int16.or(-1),
      assignments: array({ partitionIndex: int32, brokerIds: arrayOf(int32) }).or([]),
      configs: array({ name: string, value: string.nullable() }).or([])
    }),
    timeoutMs: int32.or(60_000),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      name: string,
      topicId: uuid.since(7).or(NO_UUID),
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null),
      topicConfigErrorCode: int16.since(5).tagged(0),
      numPartitions: int32.since(5).or(-1),
      replicationFactor: int16.since(5).or(-1),
      configs: array({
        name: string,
        value: string.nullable(),
        readOnly: boolean,
        configSource: int8,
        isSensitive: boolean
      }).since(5).nullable().or([])
    })
  }
})
