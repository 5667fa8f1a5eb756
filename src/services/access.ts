/**
 * What a client may do, and how much of it. The Catalog stores both, so a change holds on every broker of a cluster.
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Acl, Entity, Quota, QuotaKey } from "../schema/access.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import type { Subject } from "../security/state/AclIndex.ts"
import type { Rights } from "../security/state/Rights.ts"
import type { ChangeOptions } from "./Topics.ts"

export const ACLS_MAX = 50_000

/** The ACLs, and what they let each client do. */
export class Authorizer extends Context.Service<Authorizer, {
  readonly isOn: boolean
  readonly rightsOf: (subject: Subject) => Rights
  readonly acls: () => Iterable<Acl>
  /** All or none. Like `remove`, it returns once the change is stored and in force. */
  readonly add: (acls: ReadonlyArray<Acl>) => Effect.Effect<void, Refusal>
  readonly remove: (acls: ReadonlyArray<Acl>) => Effect.Effect<void, Refusal>
}>()("effect-broker/Authorizer") {}

/** Entities that have quotas. */
export const QUOTAS_MAX = 10_000

/** One quota of one client. */
export interface Meter {
  /** In bytes, or for request time in milliseconds. */
  readonly perSecond: number
  /** Records use, and returns how many milliseconds the client must wait to be within its quota. */
  readonly charge: (amount: number) => number
}

export interface QuotaEdit {
  readonly entity: Entity
  /** Null removes a value. */
  readonly values: ReadonlyMap<QuotaKey, number | null>
}

/** Client quotas, and what each client has used of them. */
export class Quotas extends Context.Service<Quotas, {
  /** By their resource in the Catalog. */
  readonly all: ReadonlyMap<string, Quota>
  readonly meterOf: (key: QuotaKey, principal: string, clientId: string) => Meter | undefined
  /** All or none. It returns once the change is stored and in force. */
  readonly edit: (edits: ReadonlyArray<QuotaEdit>, options: ChangeOptions) => Effect.Effect<void, Refusal>
}>()("effect-broker/Quotas") {}
