/** What the three ACL APIs refuse alike. */
import { STANDARD_AUTHORIZER } from "../../schema/settings/accessTable.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"

/** ACLs that one request creates or deletes, and its filters. A change is one write to the Catalog. */
export const ACLS_PER_REQUEST_MAX = 10_000

export const ACLS_ARE_OFF: Refusal = refusal(
  ErrorCode.SecurityDisabled,
  `ACLs are off. To turn them on, set authorizer.class.name=${STANDARD_AUTHORIZER}`
)

const TOO_MANY = refusal(ErrorCode.PolicyViolation, `One request may change ${ACLS_PER_REQUEST_MAX} ACLs at most`)

/** For a request that changes `count` ACLs. */
export const objectionTo = (isOn: boolean, count: number): Refusal | undefined => {
  if (count > ACLS_PER_REQUEST_MAX) return TOO_MANY
  return isOn ? undefined : ACLS_ARE_OFF
}
