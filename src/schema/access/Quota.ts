/** Client quotas, by Kafka's names. */
import * as Schema from "effect/Schema"

export const QUOTA_KEYS = ["producer_byte_rate", "consumer_byte_rate", "request_percentage"] as const
export type QuotaKey = typeof QUOTA_KEYS[number]
export type QuotaValues = { readonly [Key in QuotaKey]?: number }

export const ENTITY_TYPES = ["user", "client-id"] as const
export type EntityType = typeof ENTITY_TYPES[number]

/** A name, or null for the default: everyone who has no quota of their own. */
const Name = Schema.optionalKey(Schema.NullOr(Schema.String))

/** Whom a quota is for. It has at least one part. */
export const Entity = Schema.Struct({ "user": Name, "client-id": Name })
export type Entity = typeof Entity.Type

export interface Quota {
  readonly entity: Entity
  readonly values: QuotaValues
}
