/**
 * ACLs and quotas as the Catalog keeps them. Each is an entry of its own, so a change costs only its own size. The entry
 * is named by a hash of what identifies it, which keeps the name short whatever a client has sent.
 */
import * as Schema from "effect/Schema"
import { createHash } from "node:crypto"
import type { CatalogChange, Overrides } from "../CatalogChange.ts"
import { Acl } from "./Acl.ts"
import { Entity, type Quota, QUOTA_KEYS } from "./Quota.ts"

/** Characters in a resource's name, a principal, a host, a user's name or a client id. */
export const STORED_TEXT_LENGTH_MAX = 1024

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
