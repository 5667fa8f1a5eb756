/** The quotas in force, and which of them applies to a client. */
import type { Entity, Quota, QuotaKey } from "../../schema/access/Quota.ts"

/** A name, null for the default, or undefined where the entity has no such part. */
type Part = Entity["user"]

export interface Limit {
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
