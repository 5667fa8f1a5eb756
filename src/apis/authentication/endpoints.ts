/** How each API in `schema/messages/authentication/apis.ts` is answered. */
import { alterUserScramCredentials } from "./AlterUserScramCredentials.ts"
import { describeUserScramCredentials } from "./DescribeUserScramCredentials.ts"
import { saslAuthenticate, saslHandshake } from "./lateSasl.ts"

export const authenticationEndpoints = [
  alterUserScramCredentials,
  describeUserScramCredentials,
  saslAuthenticate,
  saslHandshake
]
