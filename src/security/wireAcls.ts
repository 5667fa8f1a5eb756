/**
 * What the three ACL APIs share: ACLs and filters between the protocol's codes and the broker's words, and the requests
 * that all of them refuse.
 */
import * as Result from "effect/Result"
import {
  type Acl,
  ANY,
  CLUSTER,
  MATCH,
  Operation,
  PatternType,
  Permission,
  ResourceType,
  STORED_TEXT_LENGTH_MAX,
  WILDCARD,
  wordOf
} from "../schema/access.ts"
import type { CreateAcls, DescribeAcls } from "../schema/messages/security.ts"
import { STANDARD_AUTHORIZER } from "../schema/settings/brokerTable.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { hostTest } from "./state/AclIndex.ts"

type WireAcl = RequestOf<typeof CreateAcls>["creations"][number]
export type AclFilter = RequestOf<typeof DescribeAcls>

const invalid = (message: string) => Result.fail(refusal(ErrorCode.InvalidRequest, message))

export const toWire = (acl: Acl): WireAcl => ({
  ...acl,
  resourceType: ResourceType[acl.resourceType],
  patternType: PatternType[acl.patternType],
  operation: Operation[acl.operation],
  permission: Permission[acl.permission]
})

const flawIn = ({ host, principal, resourceName, resourceType }: Acl): string | undefined => {
  if (Math.max(host.length, principal.length, resourceName.length) > STORED_TEXT_LENGTH_MAX) {
    return `A name, a principal or a host has ${STORED_TEXT_LENGTH_MAX} characters at most`
  }
  if (resourceName === "") return "The resource has no name"
  if (resourceType === "Cluster" && resourceName !== CLUSTER) return `The cluster's name is ${CLUSTER}`
  if (!principal.includes(":")) return "A principal is a type and a name, as in User:alice"
  if (hostTest(host) === undefined) return "A host is *, an IP address, or a subnet such as 10.0.0.0/8"
  return undefined
}

export const fromWire = (asked: WireAcl): Result.Result<Acl, Refusal> => {
  const resourceType = wordOf(ResourceType, asked.resourceType)
  const patternType = wordOf(PatternType, asked.patternType)
  const operation = wordOf(Operation, asked.operation)
  const permission = wordOf(Permission, asked.permission)
  if (!resourceType || !patternType || !operation || !permission) {
    return invalid("An ACL needs one known resource type, pattern type, operation and permission")
  }
  const acl = { ...asked, resourceType, patternType, operation, permission }
  const flaw = flawIn(acl)
  return flaw === undefined ? Result.succeed(acl) : invalid(flaw)
}

const fitsPattern = ({ patternType, resourceName: name }: AclFilter, acl: Acl): boolean => {
  if (patternType !== MATCH) {
    return (patternType === ANY || patternType === PatternType[acl.patternType])
      && (name === null || name === acl.resourceName)
  }
  if (name === null) return true
  return acl.patternType === "Prefixed"
    ? name.startsWith(acl.resourceName)
    : acl.resourceName === name || acl.resourceName === WILDCARD
}

export const matcherOf = (filter: AclFilter): Result.Result<(acl: Acl) => boolean, Refusal> => {
  const { host, operation, patternType, permission, principal, resourceType } = filter
  const isKnown = (codes: Readonly<Record<string, number>>, code: number): boolean =>
    code === ANY || wordOf(codes, code) !== undefined
  if (
    !isKnown(ResourceType, resourceType) || !isKnown({ ...PatternType, MATCH }, patternType)
    || !isKnown(Operation, operation) || !isKnown(Permission, permission)
  ) {
    return invalid("The filter has an unknown resource type, pattern type, operation or permission")
  }
  return Result.succeed((acl: Acl) =>
    (principal === null || principal === acl.principal)
    && (host === null || host === acl.host)
    && (resourceType === ANY || resourceType === ResourceType[acl.resourceType])
    && (operation === ANY || operation === Operation[acl.operation])
    && (permission === ANY || permission === Permission[acl.permission])
    && fitsPattern(filter, acl)
  )
}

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
