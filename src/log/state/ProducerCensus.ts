/**
 * Bounds what all partitions together remember of producers and of aborted transactions. It hears only of growth, and
 * counts afresh when that could have passed a limit, so nothing need tell it of expiry, deletion or a move.
 */
import type { ProducerState } from "./ProducerState.ts"

/** Past this, the partitions that list the most aborts drop their older half. */
const ABORTS_KEPT_IN_ALL_MAX = 1_000_000
/** Each count leaves this share of a limit free, which pays for the next count. */
const HEADROOM = 1 / 16
/** A producer goes only once it has been idle for this share of the longest time that any has. */
const IDLE_SHARE = 3 / 4

interface Forgotten {
  readonly count: number
  /** Each had been idle for at least this long. */
  readonly idleMs: number
}

const sumOf = (states: ReadonlyArray<ProducerState>, count: (state: ProducerState) => number): number =>
  states.reduce((sum, state) => sum + count(state), 0)

export class ProducerCensus {
  readonly #states: () => ReadonlyArray<ProducerState>
  readonly #producersMax: number
  readonly #abortsMax: number
  #roomForProducers: number
  #roomForAborts: number

  constructor(
    states: () => ReadonlyArray<ProducerState>,
    producersMax: number,
    abortsMax: number = ABORTS_KEPT_IN_ALL_MAX
  ) {
    this.#states = states
    this.#roomForProducers = this.#producersMax = producersMax
    this.#roomForAborts = this.#abortsMax = abortsMax
  }

  /** Notes that a partition has gained so many of each. Yields the producers that had to go, if any did. */
  grew(producers: number, aborts: number, nowMs: number): Forgotten | undefined {
    if (aborts > 0 && (this.#roomForAborts -= aborts) < 0) this.#trimAborts()
    return producers > 0 && (this.#roomForProducers -= producers) < 0 ? this.#trimProducers(nowMs) : undefined
  }

  #trimProducers(nowMs: number): Forgotten | undefined {
    const headroom = Math.floor(this.#producersMax * HEADROOM)
    let states = this.#states()
    const total = sumOf(states, ({ size }) => size)
    const excess = total - (this.#producersMax - headroom)
    let [count, idleMs] = [0, Infinity]
    while (count < excess) {
      // Those with an open transaction stay. They have a limit of their own.
      states = states.filter(({ longestIdleSinceMs }) => longestIdleSinceMs < Infinity)
      if (states.length === 0) break
      const longestMs = nowMs - states.reduce((least, each) => Math.min(least, each.longestIdleSinceMs), Infinity)
      idleMs = Math.min(longestMs, Math.ceil(longestMs * IDLE_SHARE))
      for (const state of states) count += state.expire(nowMs, idleMs, excess - count)
    }
    this.#roomForProducers = Math.max(headroom, this.#producersMax - (total - count))
    return count > 0 ? { count, idleMs } : undefined
  }

  #trimAborts(): void {
    const states = this.#states().filter(({ transactions }) => transactions.abortCount > 0)
    const count = () => sumOf(states, ({ transactions }) => transactions.abortCount)
    let total = count()
    for (; total > this.#abortsMax * (1 - HEADROOM); total = count()) {
      const mean = total / states.length
      for (const { transactions } of states) if (transactions.abortCount >= mean) transactions.dropOlderAborts()
    }
    this.#roomForAborts = this.#abortsMax - total
  }
}
