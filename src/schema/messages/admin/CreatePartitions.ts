/** Raises topics' partition counts. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, string } from "../../wire/types.ts"

export const CreatePartitions = api({
  name: "CreatePartitions",
  key: 37,
  versions: [0, 3],
  flexibleSince: 2,
  request: {
    topics: array({
      name: string,
      count: int32,
      assignments: array({ brokerIds: arrayOf(int32) }).nullable().or(null)
    }),
    timeoutMs: int32.or(0),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({
      name: string,
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null)
    })
  }
})
