/** Carries one token of a mechanism each way. */
import { api } from "../../wire/Api.ts"
import { bytes, int16, int64, string } from "../../wire/types.ts"

export const SaslAuthenticate = api({
  name: "SaslAuthenticate",
  key: 36,
  versions: [0, 2],
  flexibleSince: 2,
  request: { authBytes: bytes },
  response: {
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    authBytes: bytes.or(new Uint8Array(0)),
    sessionLifetimeMs: int64.since(1).or(0)
  }
})
