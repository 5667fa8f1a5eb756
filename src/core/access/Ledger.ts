/**
 * What clients have used of their quotas. Each account is a bucket that fills with use and drains at its quota's rate.
 * A request is served first and paid for afterwards: its client waits until the bucket no longer overflows.
 */

/** A bucket holds this long of its rate, which is the burst that an idle client may send unthrottled. */
export const BURST_MS = 1000
/** Past it, the half that has been quiet for longer is forgotten. */
export const ACCOUNTS_MAX = 20_000

interface Bucket {
  readonly level: number
  readonly atMs: number
}

export class Ledger {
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
