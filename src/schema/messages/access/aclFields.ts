/** The groups of fields that the ACL APIs share. Their codes are in `schema/access/Acl.ts`. */
import { int16, int8, string } from "../../wire/types.ts"

export const pattern = { resourceType: int8, resourceName: string, patternType: int8 }

export const entry = { principal: string, host: string, operation: int8, permission: int8 }

/** A null stands for any text. */
export const filter = {
  resourceType: int8,
  resourceName: string.nullable().or(null),
  patternType: int8,
  principal: string.nullable().or(null),
  host: string.nullable().or(null),
  operation: int8,
  permission: int8
}

export const outcome = { errorCode: int16.or(0), errorMessage: string.nullable().or(null) }
