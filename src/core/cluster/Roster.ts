/**
 * The brokers that clients are told of. When PostgreSQL is away every lease ends, and they come back one by one. The list
 * must hold still through that, since librdkafka discards the connections of a broker that leaves it, and may hang.
 */
import type { MemberRow } from "../../schema/cluster/rows.ts"

export class Roster {
  #former: ReadonlyArray<MemberRow> = []
  #formerUntilMs = 0

  /** In order of node id. */
  list(members: ReadonlyArray<MemberRow>, nowMs: number): ReadonlyArray<MemberRow> {
    if (nowMs >= this.#formerUntilMs) return members
    const awaited = this.#former.filter(({ nodeId }) => !members.some((member) => member.nodeId === nodeId))
    return [...members, ...awaited].sort((a, b) => a.nodeId - b.nodeId)
  }

  /** Keeps all who are listed now, until `release`. */
  hold(members: ReadonlyArray<MemberRow>, nowMs: number): void {
    this.#former = this.list(members, nowMs)
    this.#formerUntilMs = Infinity
  }

  /** From `atMs` on, only members are listed. */
  release(atMs: number): void {
    this.#formerUntilMs = Math.min(this.#formerUntilMs, atMs)
  }
}
