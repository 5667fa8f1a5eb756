import { api } from "../wire/Api.ts"
import { int16, int32, int64, string } from "../wire/types.ts"

export const InitProducerId = api({
  name: "InitProducerId",
  key: 22,
  versions: [0, 5],
  flexibleSince: 2,
  request: {
    transactionalId: string.nullable().or(null),
    transactionTimeoutMs: int32.or(0),
    producerId: int64.since(3).or(-1),
    producerEpoch: int16.since(3).or(-1)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    producerId: int64.or(-1),
    producerEpoch: int16.or(-1)
  }
})
