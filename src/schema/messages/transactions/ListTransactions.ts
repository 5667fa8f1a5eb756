import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, int64, string } from "../../wire/types.ts"

export const ListTransactions = api({
  name: "ListTransactions",
  key: 66,
  versions: [0, 2],
  flexibleSince: 0,
  request: {
    states: arrayOf(string).or([]),
    producerIds: arrayOf(int64).or([]),
    olderThanMs: int64.since(1).or(-1),
    idPattern: string.since(2).nullable().or(null)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    unknownStates: arrayOf(string).or([]),
    transactions: array({ transactionalId: string, producerId: int64, state: string }).or([])
  }
})
