/** The messages of SASL, users, ACLs and quotas. */
import { api } from "../wire/Api.ts"
import { array, arrayOf, boolean, bytes, float64, int16, int32, int64, int8, string } from "../wire/types.ts"

/** Chooses a mechanism. After version 0 its tokens travel as bare frames, and after version 1 in SaslAuthenticate. */
export const SaslHandshake = api({
  name: "SaslHandshake",
  key: 17,
  versions: [0, 1],
  flexibleSince: Infinity,
  request: { mechanism: string },
  response: { errorCode: int16.or(0), mechanisms: arrayOf(string).or([]) }
})

/** Carries one token of a mechanism each way. */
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

/** Says which mechanisms users have a password for, and nothing of the passwords. */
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

/** Sets and deletes passwords. The client salts and hashes a password before it sends it. */
export const AlterUserScramCredentials = api({
  name: "AlterUserScramCredentials",
  key: 51,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    deletions: array({ name: string, mechanism: int8 }).or([]),
    upsertions: array({ name: string, mechanism: int8, iterations: int32, salt: bytes, saltedPassword: bytes }).or([])
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({ user: string, errorCode: int16.or(0), errorMessage: string.nullable().or(null) })
  }
})

/** The ACL APIs share this and the next three. Their codes are in `schema/access.ts`. */
const pattern = { resourceType: int8, resourceName: string, patternType: int8 }

const entry = { principal: string, host: string, operation: int8, permission: int8 }

/** A null stands for any text. */
const filter = {
  resourceType: int8,
  resourceName: string.nullable().or(null),
  patternType: int8,
  principal: string.nullable().or(null),
  host: string.nullable().or(null),
  operation: int8,
  permission: int8
}

const outcome = { errorCode: int16.or(0), errorMessage: string.nullable().or(null) }

/** Lists the ACLs that fit a filter, by their pattern. */
export const DescribeAcls = api({
  name: "DescribeAcls",
  key: 29,
  versions: [1, 3],
  flexibleSince: 2,
  request: filter,
  response: { throttleTimeMs: int32.or(0), ...outcome, resources: array({ ...pattern, acls: array(entry) }).or([]) }
})

/** Adds ACLs. The results are in the order of the request. */
export const CreateAcls = api({
  name: "CreateAcls",
  key: 30,
  versions: [1, 3],
  flexibleSince: 2,
  request: { creations: array({ ...pattern, ...entry }) },
  response: { throttleTimeMs: int32.or(0), results: array(outcome) }
})

/** Removes the ACLs that fit any of some filters. The results are in the order of the request. */
export const DeleteAcls = api({
  name: "DeleteAcls",
  key: 31,
  versions: [1, 3],
  flexibleSince: 2,
  request: { filters: array(filter) },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({ ...outcome, matchingAcls: array({ ...outcome, ...pattern, ...entry }).or([]) })
  }
})

/** A null name is the default for its type. */
const entity = array({ entityType: string, entityName: string.nullable() })

/** Sets and removes quotas. */
export const AlterClientQuotas = api({
  name: "AlterClientQuotas",
  key: 49,
  versions: [0, 1],
  flexibleSince: 1,
  request: {
    entries: array({ entity, ops: array({ key: string, value: float64.or(0), remove: boolean.or(false) }) }),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    entries: array({ errorCode: int16.or(0), errorMessage: string.nullable().or(null), entity })
  }
})

export const MatchType = { Exact: 0, Default: 1, Any: 2 } as const

/** Lists the quotas whose entity fits every component. If strict, the entity may have no other part. */
export const DescribeClientQuotas = api({
  name: "DescribeClientQuotas",
  key: 48,
  versions: [0, 1],
  flexibleSince: 1,
  request: {
    components: array({ entityType: string, matchType: int8, match: string.nullable().or(null) }),
    strict: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    entries: array({ entity, values: array({ key: string, value: float64 }) }).nullable().or(null)
  }
})
