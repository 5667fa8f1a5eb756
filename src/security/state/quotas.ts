/** The quotas in force, which of them applies to a client, and how much of it the client has used. */
import type { Entity, Quota, QuotaKey } from "../../schema/access.ts"

/** A name, null for the default, or undefined where the entity has no such part. */
type Part = Entity["user"]

interface Limit {
  readonly value: number
  /** Those who get the same account share the limit. */
  readonly account: string
}

/** Ids that agree this far share an account, which bounds its size. */
const ACCOUNT_CLIENT_ID_LENGTH_MAX = 256

export class QuotaIndex {
  readonly #byUser = new Map<Part, Map<Part, Quota>>()

  add(quota: Quota): void {
    const { "client-id": clientId, user } = quota.entity
    this.#byUser.set(user, (this.#byUser.get(user) ?? new Map<Part, Quota>()).set(clientId, quota))
  }

  delete({ entity: { "client-id": clientId, user } }: Quota): void {
    this.#byUser.get(user)?.delete(clientId)
    if (this.#byUser.get(user)?.size === 0) this.#byUser.delete(user)
  }

  /** Kafka's order: the user decides before the client id, and for each, a name before the default before nothing. */
  limitOf(key: QuotaKey, user: string, clientId: string): Limit | undefined {
    for (const userPart of [user, null, undefined]) {
      const ofUser = this.#byUser.get(userPart)
      if (ofUser === undefined) continue
      for (const clientPart of [clientId, null, undefined]) {
        const value = ofUser.get(clientPart)?.values[key]
        if (value === undefined) continue
        const account = JSON.stringify([
          key,
          userPart === undefined ? null : user,
          clientPart === undefined ? null : clientId.slice(0, ACCOUNT_CLIENT_ID_LENGTH_MAX)
        ])
        return { value, account }
      }
    }
    return undefined
  }
}

/** A bucket holds this long of its rate, which is the burst that an idle client may send unthrottled. */
const BURST_MS = 1000
/** Past it, the half that has been quiet for longer is forgotten. */
export const ACCOUNTS_MAX = 20_000

interface Bucket {
  readonly level: number
  readonly atMs: number
}

/**
 * Each account is a bucket that fills with use and drains at its quota's rate. A request is served first and paid for
 * afterwards: its client waits until the bucket no longer overflows.
 */
export class QuotaUsage {
  /** Two generations, so that forgetting costs nothing per request. An account that is used moves to the recent one. */
  #recent = new Map<string, Bucket>()
  #older = new Map<string, Bucket>()

  get size(): number {
    return this.#recent.size + this.#older.size
  }

  /** Adds `amount` to the account, and returns how long it will take to be within its quota again. */
  charge(account: string, amount: number, perSecond: number, nowMs: number): number {
    const before = this.#recent.get(account) ?? this.#older.get(account) ?? { level: 0, atMs: nowMs }
    const level = Math.max(0, before.level - (nowMs - before.atMs) * perSecond / 1000) + amount
    this.#recent.set(account, { level, atMs: nowMs })
    if (this.#recent.size >= ACCOUNTS_MAX / 2) [this.#older, this.#recent] = [this.#recent, new Map<string, Bucket>()]
    return Math.max(0, Math.round(1000 * level / perSecond - BURST_MS))
  }
}
