/** Turns totals of time into the idle share of the time since an earlier reading. */

/** Readings that come closer together than this share their start, so two scrapers do not blind each other. */
const WINDOW_MS_MIN = 1000

interface Reading {
  readonly busyMs: number
  readonly elapsedMs: number
}

const START: Reading = { busyMs: 0, elapsedMs: 0 }

export class IdleMeter {
  #older = START
  #newer = START

  read(reading: Reading): number {
    // What is measured has been replaced, and counts from 0 again.
    if (reading.elapsedMs < this.#newer.elapsedMs) this.#older = this.#newer = START
    if (reading.elapsedMs - this.#newer.elapsedMs >= WINDOW_MS_MIN) [this.#older, this.#newer] = [this.#newer, reading]
    const elapsedMs = reading.elapsedMs - this.#older.elapsedMs
    const busyShare = elapsedMs > 0 ? (reading.busyMs - this.#older.busyMs) / elapsedMs : 0
    return Math.min(1, Math.max(0, 1 - busyShare))
  }
}
