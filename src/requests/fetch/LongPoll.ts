/** The wait of a Fetch that has too little to send. It looks again only at the partitions that change. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { byteLengthOf } from "../../schema/Slice.ts"
import { isRefusal } from "../partitions.ts"
import type { Interest, Wanted } from "./Interest.ts"
import { isOutdated, type Pass, readableEnd, type Reader, readPartitions } from "./readPartitions.ts"

export class LongPoll {
  /** Whether any partition has changed since the first pass. */
  sawChange = false
  readonly #interest: Interest
  readonly #reader: Reader
  readonly #minBytes: number
  /** A Queue wakes its taker a turn later, so a run of appends wakes it once, and never from inside an append. */
  readonly #bell: Queue.Queue<void>
  readonly #changed = new Set<Wanted>()
  readonly #bytesOf = new Map<Wanted, number>()
  #bytes = 0
  #isHurried = false

  constructor(interest: Interest, reader: Reader, minBytes: number, bell: Queue.Queue<void>) {
    this.#interest = interest
    this.#reader = reader
    this.#minBytes = minBytes
    this.#bell = bell
  }

  static make(interest: Interest, reader: Reader, minBytes: number): Effect.Effect<LongPoll> {
    return Effect.map(Queue.dropping<void>(1), (bell) => new LongPoll(interest, reader, minBytes, bell))
  }

  /** Ends when `minBytes` are there, a partition fails, or `hurry` is called. */
  wait(first: Pass): Effect.Effect<void> {
    const interest = this.#interest
    const watch = Effect.suspend(() => {
      interest.onChange = this.#onChange
      this.#note(first)
      // A partition of a session may have become due while the first pass was reading others.
      if (interest.due.size > first.results.length) interest.due.forEach(this.#onChange)
      return this.#untilEnough()
    })
    const unwatch = Effect.sync(() => {
      // The session's next fetch may have come on another connection, and be waiting already.
      if (interest.onChange === this.#onChange) interest.onChange = undefined
    })
    return Effect.ensuring(watch, unwatch)
  }

  readonly hurry = (): void => {
    this.#isHurried = true
    Queue.offerUnsafe(this.#bell, undefined)
  }

  readonly #onChange = (wanted: Wanted): void => {
    this.sawChange = true
    this.#changed.add(wanted)
    Queue.offerUnsafe(this.#bell, undefined)
  }

  #untilEnough(): Effect.Effect<void> {
    if (this.#bytes >= this.#minBytes) return Effect.void
    return Effect.flatMap(Queue.take(this.#bell), () => this.#isHurried ? Effect.void : this.#lookAgain())
  }

  #lookAgain(): Effect.Effect<void> {
    const partitions = [...this.#changed]
    this.#changed.clear()
    // Most consumers wait for a single byte, and nothing need be read to know that it is there.
    if (this.#minBytes === 1 && partitions.some((wanted) => this.#hasRecords(wanted))) return Effect.void
    return Effect.flatMap(Effect.scoped(readPartitions(partitions, this.#reader, Infinity)), (pass) => {
      if (pass.results.some((result) => "errorCode" in result)) return Effect.void
      this.#note(pass)
      return this.#untilEnough()
    })
  }

  #hasRecords(wanted: Wanted): boolean {
    const partition = this.#reader.resolve(wanted)
    const ledger = isRefusal(partition) ? undefined : partition.openedLedger
    return ledger !== undefined && readableEnd(ledger, this.#reader.isCommittedOnly) > wanted.fetchOffset
  }

  /** Counts what a pass found, and watches for more. A change since the pass counts as one just now. */
  #note({ results }: Pass): void {
    for (const result of results) {
      if ("errorCode" in result) continue
      const { partition, slices, wanted } = result
      const found = byteLengthOf(slices)
      if (found > 0) {
        this.#bytes += found - (this.#bytesOf.get(wanted) ?? 0)
        this.#bytesOf.set(wanted, found)
      }
      this.#interest.watch(wanted, partition)
      if (isOutdated(result)) this.#onChange(wanted)
    }
  }
}
