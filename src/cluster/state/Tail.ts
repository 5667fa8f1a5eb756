/** The latest batches of each log, kept in memory so that a consumer that keeps up costs no read. */
import * as MutableList from "effect/MutableList"
import { lastWhere } from "../../log/state/IndexTable.ts"
import * as Header from "../../schema/records/BatchHeader.ts"

/** What a batch costs in memory beside its bytes. */
const BATCH_OVERHEAD_BYTES = 256
const NO_BYTES = new Uint8Array()

export const weightOf = (bytes: Uint8Array | undefined): number => (bytes?.length ?? 0) + BATCH_OVERHEAD_BYTES

export class Tail {
  /** Every batch from this offset on is here, committed or not. */
  from: number
  #batches: Array<Uint8Array> = []
  /** Places before this are empty. They are cut off in bulk, so that dropping a batch moves no others. */
  #first = 0

  constructor(from: number) {
    this.from = from
  }

  push(batch: Uint8Array): void {
    this.#batches.push(batch)
  }

  /** From the batch that holds `offset`. */
  *onward(offset: number): Generator<Uint8Array> {
    for (let place = this.#placeOf(offset); place < this.#batches.length; place++) yield this.#batches[place]
  }

  /** `offset` lies on a batch boundary. */
  dropBefore(offset: number): void {
    if (offset <= this.from) return
    const first = this.#placeOf(offset)
    this.#batches.fill(NO_BYTES, this.#first, first)
    this.from = offset
    this.#first = first
    if (first * 2 < this.#batches.length) return
    this.#batches = this.#batches.slice(first)
    this.#first = 0
  }

  #placeOf(offset: number): number {
    const isBefore = (place: number) => place < this.#first || Header.lastOffset(this.#batches[place]) < offset
    return lastWhere(this.#batches.length, isBefore) + 1
  }
}

interface Run {
  readonly tail: Tail
  readonly upTo: number
  readonly weight: number
}

/** One limit on the committed batches of all tails. The oldest go first. */
export class TailBudget {
  readonly #runs = MutableList.make<Run>()
  #roomBytes: number

  constructor(bytesMax: number) {
    this.#roomBytes = bytesMax
  }

  charge(run: Run): void {
    MutableList.append(this.#runs, run)
    for (this.#roomBytes -= run.weight; this.#roomBytes < 0;) {
      const oldest = MutableList.take(this.#runs)
      if (oldest === MutableList.Empty) return
      oldest.tail.dropBefore(oldest.upTo)
      this.#roomBytes += oldest.weight
    }
  }
}
