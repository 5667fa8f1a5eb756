import { api } from "../wire/Api.ts"
import { array, int16, int32, int64, NO_UUID, records, string, uuid } from "../wire/types.ts"

export const PRODUCE_BY_ID_SINCE = 13

const topic = {
  name: string.until(PRODUCE_BY_ID_SINCE - 1).or(""),
  topicId: uuid.since(PRODUCE_BY_ID_SINCE).or(NO_UUID)
}

export const Produce = api({
  name: "Produce",
  key: 0,
  versions: [3, 13],
  flexibleSince: 9,
  request: {
    transactionalId: string.nullable().or(null),
    acks: int16,
    timeoutMs: int32,
    topicData: array({ ...topic, partitionData: array({ index: int32, records: records.nullable() }) })
  },
  response: {
    responses: array({
      ...topic,
      partitionResponses: array({
        index: int32,
        errorCode: int16.or(0),
        baseOffset: int64.or(-1),
        logAppendTimeMs: int64.or(-1),
        logStartOffset: int64.since(5).or(-1),
        recordErrors: array({ batchIndex: int32, batchIndexErrorMessage: string.nullable() }).since(8).or([]),
        errorMessage: string.since(8).nullable().or(null)
      })
    }),
    throttleTimeMs: int32.or(0)
  }
})
