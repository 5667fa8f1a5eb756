/** The memory held by responses that their clients have not read. Past the budget, the longest waiting must go. */
export class ResponseBudget<Holder> {
  /** Oldest first. */
  readonly #held = new Map<Holder, number>()
  #freeBytes: number

  constructor(bytes: number) {
    this.#freeBytes = bytes
  }

  /** Yields the holders that must give way. The newcomer is never one of them, so any response can be sent. */
  hold(newcomer: Holder, bytes: number): Array<Holder> {
    this.#freeBytes -= bytes
    const evicted: Array<Holder> = []
    for (const holder of this.#held.keys()) {
      if (this.#freeBytes >= 0) break
      this.release(holder)
      evicted.push(holder)
    }
    this.#held.set(newcomer, bytes)
    return evicted
  }

  release(holder: Holder): void {
    this.#freeBytes += this.#held.get(holder) ?? 0
    this.#held.delete(holder)
  }
}
