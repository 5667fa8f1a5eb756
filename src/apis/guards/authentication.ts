/** Who may log in, and who may manage users. */
import { type Guard, onCluster, open } from "../../requests/Guard.ts"
import {
  AlterUserScramCredentials,
  DescribeUserScramCredentials,
  SaslAuthenticate,
  SaslHandshake
} from "../../schema/messages/security.ts"

export const authenticationGuards: ReadonlyArray<Guard> = [
  open(SaslHandshake),
  open(SaslAuthenticate),
  onCluster(DescribeUserScramCredentials, "Describe"),
  onCluster(AlterUserScramCredentials, "Alter")
]
