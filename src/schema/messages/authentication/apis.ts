/** The APIs of SASL and its credentials. */
import type { Api } from "../../wire/Api.ts"
import { AlterUserScramCredentials } from "./AlterUserScramCredentials.ts"
import { DescribeUserScramCredentials } from "./DescribeUserScramCredentials.ts"
import { SaslAuthenticate } from "./SaslAuthenticate.ts"
import { SaslHandshake } from "./SaslHandshake.ts"

export const authenticationApis: ReadonlyArray<Api> = [
  AlterUserScramCredentials,
  DescribeUserScramCredentials,
  SaslAuthenticate,
  SaslHandshake
]
