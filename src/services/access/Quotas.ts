/** Client quotas, and what each client has used of them. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Entity, Quota, QuotaKey } from "../../schema/access/Quota.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { ChangeOptions } from "../log/Topics.ts"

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

export class Quotas extends Context.Service<Quotas, {
  /** By their resource in the Catalog. */
  readonly all: ReadonlyMap<string, Quota>
  readonly meterOf: (key: QuotaKey, principal: string, clientId: string) => Meter | undefined
  /** All or none. It returns once the change is stored and in force. */
  readonly edit: (edits: ReadonlyArray<QuotaEdit>, options: ChangeOptions) => Effect.Effect<void, Refusal>
}>()("effect-broker/Quotas") {}
