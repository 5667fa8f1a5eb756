/** ACLs and client quotas, in Kafka's words and with each word's code on the wire, and how the Catalog stores both. */
import * as Schema from "effect/Schema"
import { createHash } from "node:crypto"
import type { CatalogChange, Overrides } from "./CatalogChange.ts"

export const ResourceType = {
  Topic: 2,
  Group: 3,
  Cluster: 4,
  TransactionalId: 5,
  DelegationToken: 6,
  User: 7
} as const
export type ResourceType = keyof typeof ResourceType

export const PatternType = { Literal: 3, Prefixed: 4 } as const

export const Operation = {
  All: 2,
  Read: 3,
  Write: 4,
  Create: 5,
  Delete: 6,
  Alter: 7,
  Describe: 8,
  ClusterAction: 9,
  DescribeConfigs: 10,
  AlterConfigs: 11,
  IdempotentWrite: 12,
  CreateTokens: 13,
  DescribeTokens: 14,
  TwoPhaseCommit: 15
} as const
export type Operation = keyof typeof Operation

export const Permission = { Deny: 2, Allow: 3 } as const

/** In a filter, in place of any of the codes above. */
export const ANY = 1
/** In a filter, in place of a pattern type: every pattern that covers the name. */
export const MATCH = 2

/** The one resource of type Cluster. */
export const CLUSTER = "kafka-cluster"
/** As a literal name or as a host. */
export const WILDCARD = "*"
export const EVERY_PRINCIPAL = "User:*"

const wordsOf = <Word extends string>(codes: Readonly<Record<Word, number>>) => Object.keys(codes) as Array<Word>

export const wordOf = <Word extends string>(codes: Readonly<Record<Word, number>>, code: number): Word | undefined =>
  wordsOf(codes).find((word) => codes[word] === code)

export const Acl = Schema.Struct({
  resourceType: Schema.Literals(wordsOf(ResourceType)),
  patternType: Schema.Literals(wordsOf(PatternType)),
  resourceName: Schema.String,
  principal: Schema.String,
  host: Schema.String,
  operation: Schema.Literals(wordsOf(Operation)),
  permission: Schema.Literals(wordsOf(Permission))
})
export type Acl = typeof Acl.Type

export const QUOTA_KEYS = ["producer_byte_rate", "consumer_byte_rate", "request_percentage"] as const
export type QuotaKey = typeof QUOTA_KEYS[number]
type QuotaValues = { readonly [Key in QuotaKey]?: number }

export const ENTITY_TYPES = ["user", "client-id"] as const

/** A name, or null for the default: everyone who has no quota of their own. */
const Name = Schema.optionalKey(Schema.NullOr(Schema.String))

/** Whom a quota is for. It has at least one part. */
export const Entity = Schema.Struct({ "user": Name, "client-id": Name })
export type Entity = typeof Entity.Type

export interface Quota {
  readonly entity: Entity
  readonly values: QuotaValues
}

/** Characters in a resource's name, a principal, a host, a user's name or a client id. */
export const STORED_TEXT_LENGTH_MAX = 1024

/**
 * ACLs and quotas as the Catalog keeps them. Each is an entry of its own, so a change costs only its own size. The
 * entry is named by a hash of what identifies it, which keeps the name short whatever a client has sent.
 */
export interface StoredKind<A> {
  readonly prefix: string
  readonly resourceOf: (value: A) => string
  readonly put: (value: A) => CatalogChange
  /** Throws for another version of the format: to pass over a rule that denies would let its target in. */
  readonly read: (overrides: Overrides) => A
}

const storedKind = <A>(
  prefix: string,
  schema: Schema.Codec<A, unknown>,
  identityOf: (value: A) => unknown
): StoredKind<A> => {
  const entry = Schema.Struct({ version: Schema.Literal("1"), value: Schema.fromJsonString(schema) })
  const [encode, decode] = [Schema.encodeSync(entry), Schema.decodeUnknownSync(entry)]
  /** All the entries of a commit are put in force in one turn, so those that were made here are not decoded again. */
  const encoded = new WeakMap<Overrides, A>()
  const resourceOf = (value: A): string =>
    prefix + createHash("sha256").update(JSON.stringify(identityOf(value))).digest("base64url")
  return {
    prefix,
    resourceOf,
    put: (value) => {
      const overrides = encode({ version: "1", value })
      encoded.set(overrides, value)
      return { _tag: "PutOverrides", resource: resourceOf(value), overrides }
    },
    read: (overrides) => encoded.get(overrides) ?? decode(overrides).value
  }
}

export const removal = (resource: string): CatalogChange => ({ _tag: "PutOverrides", resource, overrides: {} })

export const storedAcl: StoredKind<Acl> = storedKind(
  "acl/",
  Acl,
  (acl) => [acl.resourceType, acl.patternType, acl.resourceName, acl.principal, acl.host, acl.operation, acl.permission]
)

export const storedQuota: StoredKind<Quota> = storedKind<Quota>(
  "quota/",
  Schema.Struct({
    entity: Entity,
    values: Schema.Record(Schema.Literals(QUOTA_KEYS), Schema.optionalKey(Schema.Finite))
  }),
  ({ entity }) => ({ user: entity["user"], clientId: entity["client-id"] })
)
