/** Spaces events out to a rate, after a burst of one second's worth. */

const SECOND_MS = 1000

export class Pace {
  readonly #intervalMs: number
  /** When the events so far would have ended, had they come evenly. */
  #caughtUpMs = -Infinity

  constructor(perSecond: number) {
    this.#intervalMs = SECOND_MS / perSecond
  }

  /** Counts an event and yields how long it must wait. As in Kafka, that is a second at most. */
  delayMs(nowMs: number): number {
    this.#caughtUpMs = Math.min(Math.max(this.#caughtUpMs, nowMs) + this.#intervalMs, nowMs + 2 * SECOND_MS)
    return Math.max(0, Math.round(this.#caughtUpMs - nowMs - SECOND_MS))
  }
}
