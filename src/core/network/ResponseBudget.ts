/**
 * One Processor's hand in the memory that clients hold by not reading their responses. Past the broker's budget, the
 * client that has waited longest must go, whichever Processor has it. The last one stays, so any response can be sent.
 */
import { NO_TICKET, RESPONSE_ACCOUNT, type Tally } from "./Tally.ts"

export class ResponseBudget<Holder> {
  /** Oldest first. */
  readonly #held = new Map<Holder, { readonly ticket: number; readonly bytes: number }>()
  readonly #bytesMax: number
  readonly #tally: Tally
  readonly #evict: (holder: Holder) => void
  /** By this Processor. */
  usedBytes = 0

  constructor(bytes: number, tally: Tally, evict: (holder: Holder) => void) {
    this.#bytesMax = bytes
    this.#tally = tally
    this.#evict = evict
  }

  get #isOverdrawn(): boolean {
    const othersBytes = this.#tally.heldByOthers(RESPONSE_ACCOUNT)
    return this.usedBytes + othersBytes > this.#bytesMax && (othersBytes > 0 || this.#held.size > 1)
  }

  #publish(): void {
    const [oldest] = this.#held.values()
    this.#tally.setTicket(RESPONSE_ACCOUNT, oldest?.ticket ?? NO_TICKET)
    this.#tally.setHeld(RESPONSE_ACCOUNT, this.usedBytes)
    if (this.#isOverdrawn) this.#tally.ring()
  }

  /** Adds to what the holder has. */
  hold(holder: Holder, bytes: number): void {
    const before = this.#held.get(holder) ?? { ticket: this.#tally.drawTicket(), bytes: 0 }
    this.#held.set(holder, { ticket: before.ticket, bytes: before.bytes + bytes })
    this.usedBytes += bytes
    this.#publish()
    this.evictOverdrawn()
  }

  /** Also for when the bell has rung. */
  evictOverdrawn(): void {
    for (const holder of this.#held.keys()) {
      if (!this.#isOverdrawn || !this.#tally.isFirst(RESPONSE_ACCOUNT)) return
      this.release(holder)
      this.#evict(holder)
    }
  }

  release(holder: Holder): void {
    const held = this.#held.get(holder)
    if (held === undefined) return
    this.usedBytes -= held.bytes
    this.#held.delete(holder)
    this.#publish()
  }
}
