/** Who may log in, and who may manage users. */
import { AlterUserScramCredentials } from "../../../schema/messages/authentication/AlterUserScramCredentials.ts"
import { DescribeUserScramCredentials } from "../../../schema/messages/authentication/DescribeUserScramCredentials.ts"
import { SaslAuthenticate } from "../../../schema/messages/authentication/SaslAuthenticate.ts"
import { SaslHandshake } from "../../../schema/messages/authentication/SaslHandshake.ts"
import { type Guard, onCluster, open } from "../Guard.ts"

export const authenticationGuards: ReadonlyArray<Guard> = [
  open(SaslHandshake),
  open(SaslAuthenticate),
  onCluster(DescribeUserScramCredentials, "Describe"),
  onCluster(AlterUserScramCredentials, "Alter")
]
