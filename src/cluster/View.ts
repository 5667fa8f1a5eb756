/** All that this broker knows of the cluster, and whether it may act on it. The lease and follow loops keep it current. */
import type * as Clock from "effect/Clock"
import { Changes } from "../runtime/changes.ts"
import { monotonicMs } from "../runtime/time.ts"
import type { Placement } from "../schema/clusterRows.ts"
import { CatalogCopy } from "./state/CatalogCopy.ts"
import { Layout, Roster } from "./state/Layout.ts"

export interface Lease {
  readonly session: number
  /** Counted from before the request was sent, so that it ends here no later than in the database. */
  readonly untilMs: number
  /** The cluster's time when it was last renewed. */
  readonly clusterTimeMs: number
}

export class View {
  readonly catalog: CatalogCopy = new CatalogCopy()
  readonly layout: Layout = new Layout()
  readonly roster: Roster = new Roster()
  /** Called in the order in which they were added. */
  readonly changes: Changes = new Changes()
  /** This broker's objects that no commit is known to have taken, each with the time at which its upload began. */
  readonly unsettledUploads: Map<string, number> = new Map()
  /** It may have run out. */
  lastLease: Lease | undefined
  /** Whether the others go on without this broker while it has no lease, as far as it can tell. */
  isLeftBehind = true
  readonly #clock: Clock.Clock

  constructor(clock: Clock.Clock) {
    this.#clock = clock
  }

  get nowMs(): number {
    return monotonicMs(this.#clock)
  }

  /** It reads the clock, since a process that thaws may serve a request before any timer fires. */
  get lease(): Lease | undefined {
    return this.lastLease !== undefined && this.nowMs < this.lastLease.untilMs ? this.lastLease : undefined
  }

  leads(placement: Placement): boolean {
    return placement.session === this.lease?.session
      && this.layout.placementOf(placement.topicId, placement.index) === placement
  }

  setLease(lease: Lease | undefined): void {
    const isNews = lease?.session !== this.lastLease?.session
    this.lastLease = lease
    if (isNews) this.notify()
  }

  notify(): void {
    this.changes.publish()
  }
}
