/** Chooses a mechanism. After version 0 its tokens travel as bare frames, and after version 1 in SaslAuthenticate. */
import { api } from "../../wire/Api.ts"
import { arrayOf, int16, string } from "../../wire/types.ts"

export const SaslHandshake = api({
  name: "SaslHandshake",
  key: 17,
  versions: [0, 1],
  flexibleSince: Infinity,
  request: { mechanism: string },
  response: { errorCode: int16.or(0), mechanisms: arrayOf(string).or([]) }
})
