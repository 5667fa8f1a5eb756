/** A history, indexed, with what it lets one conclude about each transaction and record. */
import type { History } from "./History.ts"

export const groupBy = (items, keyOf) => {
  const groups = new Map()
  for (const item of items) {
    const key = keyOf(item)
    if (groups.has(key)) groups.get(key).push(item)
    else groups.set(key, [item])
  }
  return groups
}

const firstBy = (events, field) => new Map(events.toReversed().map((event) => [event[field], event]))

export class Ledger {
  constructor(history: History) {
    const byType = groupBy(history, ({ type }) => type)
    this.all = (type) => byType.get(type) ?? []
    this.sends = firstBy(this.all("Send"), "id")
    this.advances = firstBy(this.all("Advance"), "id")
    this.policies = firstBy(this.all("Policy"), "partition")
    this.fenced = firstBy(this.all("Fenced"), "producer")
    this.commits = firstBy(this.all("Commit"), "transaction")
    this.committed = firstBy(this.all("Committed"), "transaction")
    this.aborted = firstBy(this.all("Aborted"), "transaction")
    this.finalReads = firstBy(this.all("Read").filter(({ finalEnd }) => finalEnd !== undefined), "partition")

    const lastPowerCutAt = this.all("Fault").findLast(({ isPowerCut }) => isPowerCut)?.at ?? -Infinity
    // An answer may arrive after the cut that voids it, so it is the send that must follow the last one.
    const acks = this.all("Ack").filter(({ id, isUnsynced }) => !isUnsynced || this.sends.get(id).at > lastPowerCutAt)
    const sightings = this.all("Read").flatMap(({ records }) => records.map(([offset, id]) => ({ id, offset })))
      .filter(({ id }) => this.sends.has(id))
    /** Every offset at which a record was acknowledged or read. There should be one. */
    this.placements = groupBy([...acks, ...sightings], ({ id }) => id)
    /** The transactions of which a record or an offset was shown to someone. */
    this.shown = new Set([
      ...sightings.map(({ id }) => this.sends.get(id).transaction),
      ...this.all("Position").map(({ id }) => this.advances.get(id)?.transaction)
    ])
  }

  offsetOf(id) {
    return this.placements.get(id)?.[0].offset
  }

  /** Whether it asked to commit, and was not then told that it had aborted. */
  mayHaveCommitted(transaction) {
    return this.commits.has(transaction) && !this.aborted.has(transaction)
  }

  /** An unknown outcome is settled by the first sight of any part. */
  hasCommitted(transaction) {
    return this.committed.has(transaction) || (this.mayHaveCommitted(transaction) && this.shown.has(transaction))
  }

  /** Whether readers are owed this record. */
  isOwed({ id, transaction }) {
    return transaction === undefined ? this.placements.has(id) : this.hasCommitted(transaction)
  }

  /** Why nobody should have been shown a part of `transaction` at that time, if there is a reason. */
  whyHidden(transaction, at) {
    if (transaction === undefined) return undefined
    if (this.aborted.has(transaction)) return "was aborted"
    if (!this.commits.has(transaction)) return "never asked to commit"
    return at < this.commits.get(transaction).at ? "was still open" : undefined
  }

  /** A missing part of a transaction tears it if another part was shown. */
  kindOfLoss(transaction) {
    return transaction !== undefined && this.shown.has(transaction) ? "torn" : "lost"
  }
}
