/** Says which mechanisms users have a password for, and nothing of the passwords. */
import { api } from "../../wire/Api.ts"
import { array, int16, int32, int8, string } from "../../wire/types.ts"

export const DescribeUserScramCredentials = api({
  name: "DescribeUserScramCredentials",
  key: 50,
  versions: [0, 0],
  flexibleSince: 0,
  request: { users: array({ name: string }).nullable().or(null) },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    results: array({
      user: string,
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null),
      credentialInfos: array({ mechanism: int8, iterations: int32 }).or([])
    }).or([])
  }
})
