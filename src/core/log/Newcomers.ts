/**
 * A producer that a partition does not know, and that is past sequence 0, may have been forgotten. Or its first batch
 * was lost with a commit or a leader, and this one would overtake it. Producers retry in order, so a batch is let in
 * once it has come back as the earliest that its producer has.
 */
import * as BatchHeader from "../../schema/records/BatchHeader.ts"

const NEWCOMERS_MAX = 1000

export class Newcomers {
  /** The lowest sequence that was turned away, by producer. */
  readonly #earliest = new Map<number, number>()

  admits(batch: Uint8Array): boolean {
    const [id, sequence] = [BatchHeader.producerId(batch), BatchHeader.baseSequence(batch)]
    const earliest = this.#earliest.get(id) ?? Infinity
    this.#earliest.delete(id)
    if (sequence <= 0 || sequence === earliest) return true
    if (this.#earliest.size >= NEWCOMERS_MAX) this.#earliest.delete(this.#earliest.keys().next().value!)
    this.#earliest.set(id, Math.min(sequence, earliest))
    return false
  }
}
