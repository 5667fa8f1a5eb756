/** The memory held by responses that their clients have not read. Past the budget, the longest waiting must go. */
export class ResponseBudget<Holder> {
  /** Oldest first. */
  readonly #held = new Map<Holder, number>()
  readonly #bytesMax: number
  usedBytes = 0

  constructor(bytes: number) {
    this.#bytesMax = bytes
  }

  /** Yields the holders that must give way. The newcomer is never one of them, so any response can be sent. */
  hold(newcomer: Holder, bytes: number): Array<Holder> {
    this.usedBytes += bytes
    const evicted: Array<Holder> = []
    for (const holder of this.#held.keys()) {
      if (this.usedBytes <= this.#bytesMax) break
      this.release(holder)
      evicted.push(holder)
    }
    this.#held.set(newcomer, bytes)
    return evicted
  }

  release(holder: Holder): void {
    this.usedBytes -= this.#held.get(holder) ?? 0
    this.#held.delete(holder)
  }
}
