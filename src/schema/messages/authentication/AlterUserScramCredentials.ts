/** Sets and deletes passwords. The client salts and hashes a password before it sends it. */
import { api } from "../../wire/Api.ts"
import { array, bytes, int16, int32, int8, string } from "../../wire/types.ts"

export const AlterUserScramCredentials = api({
  name: "AlterUserScramCredentials",
  key: 51,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    deletions: array({ name: string, mechanism: int8 }).or([]),
    upsertions: array({ name: string, mechanism: int8, iterations: int32, salt: bytes, saltedPassword: bytes }).or([])
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({ user: string, errorCode: int16.or(0), errorMessage: string.nullable().or(null) })
  }
})
