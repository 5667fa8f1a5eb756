/** One partition: its log, opened on first use, and the producer state that guards each append to it. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { Enlistment, ProducerSummary } from "../../core/log/ProducerState.ts"
import * as BatchHeader from "../../schema/records/BatchHeader.ts"
import { buildMarker, type Marker } from "../../schema/records/marker.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import type { LogStore, PartitionLog } from "../../services/log/LogStore.ts"
import {
  type Appended,
  LEADER_EPOCH,
  type Ledger,
  type LiveTopic,
  type Partition,
  type Traffic
} from "../../services/log/Topics.ts"
import type { Settings } from "../../services/Settings.ts"
import { replayLedger } from "./replayLedger.ts"

/** The most that a restart replays to learn a partition's producers. */
const SNAPSHOT_INTERVAL_BYTES = 32 * 1024 * 1024
/** Less than this is replayed about as fast as a snapshot is read. */
const SNAPSHOT_AT_CLOSE_BYTES_MIN = 256 * 1024

export interface PartitionHost {
  readonly store: LogStore["Service"]
  readonly settings: Settings["Service"]
  readonly clock: Clock.Clock
  readonly refuse: Partition["refuse"]
  readonly inBackground: (work: Effect.Effect<void>) => void
}

export class LivePartition implements Partition {
  readonly topic: LiveTopic
  readonly index: number
  readonly watchers: Set<(partition: Partition) => void> = new Set()
  readonly traffic: Traffic = { recordsInTotal: 0, bytesInTotal: 0, bytesOutTotal: 0 }
  readonly #host: PartitionHost
  /** Held to open the log, and from the check of a batch until it is recorded. */
  readonly #lock = Semaphore.makeUnsafe(1)
  #log: PartitionLog | undefined
  #ledger: Ledger | undefined
  #bytesSinceSnapshot = 0

  constructor(topic: LiveTopic, index: number, host: PartitionHost) {
    this.topic = topic
    this.index = index
    this.#host = host
  }

  get refuse(): Partition["refuse"] {
    return this.#host.refuse
  }

  get log(): Effect.Effect<PartitionLog, Refusal> {
    return this.#log === undefined ? this.#exclusively((log) => Effect.succeed(log)) : Effect.succeed(this.#log)
  }

  get openedLog(): PartitionLog | undefined {
    return this.#log
  }

  get ledger(): Effect.Effect<Ledger, Refusal> {
    return this.#ledger === undefined ? this.#withLedger(Effect.succeed) : Effect.succeed(this.#ledger)
  }

  get openedLedger(): Ledger | undefined {
    return this.#ledger
  }

  append(batch: Uint8Array, enlistment?: Enlistment): Effect.Effect<Appended, Refusal> {
    return this.#withLedger((ledger): Effect.Effect<Appended, Refusal> => {
      const verdict = ledger.producers.check(batch, enlistment)
      if (verdict._tag === "Fresh") return this.#write(ledger, batch)
      if (verdict._tag === "Refusal") return Effect.fail(verdict)
      const { baseOffset, lastOffset, maxTimestamp } = verdict
      return Effect.succeed({ log: ledger.log, baseOffset, endOffset: lastOffset + 1, maxTimestamp })
    })
  }

  appendMarker(marker: Marker): Effect.Effect<Appended, Refusal> {
    return this.#withLedger((ledger) => {
      const verdict = ledger.producers.checkMarker(marker)
      return verdict._tag === "Refusal"
        ? Effect.fail(verdict)
        : this.#write(ledger, buildMarker(marker, this.#host.clock.currentTimeMillisUnsafe()))
    })
  }

  committed(offset: number): Effect.Effect<void, Refusal> {
    return Effect.flatMap(this.log, (log) => Effect.catch(log.committed(offset), this.#host.refuse))
  }

  get producers(): Effect.Effect<ReadonlyArray<ProducerSummary>, Refusal> {
    return this.#withLedger(({ producers }) => Effect.succeed(producers.summaries()))
  }

  get snapshot(): Effect.Effect<void, Refusal> {
    // The state is taken under the lock, and stored outside it, so that appends go on meanwhile.
    return Effect.flatten(this.#withLedger(({ log, producers }) => {
      producers.transactions.prune(log)
      const snapshot = { offset: log.endOffset, bytes: producers.toSnapshot() }
      this.#bytesSinceSnapshot = 0
      const save = Effect.andThen(log.committed(snapshot.offset), log.saveSnapshot(snapshot))
      return Effect.succeed(Effect.catch(save, this.#host.refuse))
    }))
  }

  get isWorthSnapshot(): boolean {
    return this.#bytesSinceSnapshot >= SNAPSHOT_AT_CLOSE_BYTES_MIN
  }

  /** Waits until no open or append is under way. */
  get settled(): Effect.Effect<void> {
    return this.#lock.withPermit(Effect.void)
  }

  notify(): void {
    // A copy, since a watcher may add itself again.
    if (this.watchers.size > 0) { for (const watcher of Array.from(this.watchers)) watcher(this) }
  }

  #write(ledger: Ledger, batch: Uint8Array): Effect.Effect<Appended, Refusal> {
    const { log, producers: { transactions } } = ledger
    if (BatchHeader.isTransactional(batch)) transactions.appendingAt = log.endOffset
    return Effect.matchEffect(log.append(batch, LEADER_EPOCH), {
      onFailure: (error) => {
        // Only the log knows whether it has the batch, so the state is rebuilt from it.
        if (error.reason === "UnknownOutcome") this.#ledger = undefined
        else transactions.appendingAt = Infinity
        return this.#host.refuse(error)
      },
      onSuccess: (baseOffset) => Effect.succeed(this.#record(ledger, batch, baseOffset))
    })
  }

  #record({ log, producers }: Ledger, batch: Uint8Array, baseOffset: number): Appended {
    producers.record(batch, baseOffset, this.#host.clock.currentTimeMillisUnsafe(), log.highWatermark)
    if (BatchHeader.isTransactional(batch)) {
      producers.transactions.appendingAt = Infinity
      // The log told its readers of the batch before it could move the last stable offset.
      if (log.highWatermark > baseOffset) this.notify()
    }
    this.#bytesSinceSnapshot += batch.length
    if (this.#bytesSinceSnapshot >= SNAPSHOT_INTERVAL_BYTES) {
      this.#bytesSinceSnapshot = 0
      this.#host.inBackground(Effect.ignore(this.snapshot))
    }
    const endOffset = baseOffset + BatchHeader.lastOffsetDelta(batch) + 1
    this.traffic.recordsInTotal += endOffset - baseOffset
    this.traffic.bytesInTotal += batch.length
    return { log, baseOffset, endOffset, maxTimestamp: BatchHeader.maxTimestamp(batch) }
  }

  #exclusively<A>(use: (log: PartitionLog) => Effect.Effect<A, Refusal>): Effect.Effect<A, Refusal> {
    return this.#lock.withPermit(Effect.uninterruptible(Effect.suspend(() => {
      if (this.topic.isDeleted) return Effect.fail(refusal(ErrorCode.UnknownTopicOrPartition))
      return this.#log === undefined ? Effect.flatMap(this.#open(), use) : use(this.#log)
    })))
  }

  #withLedger<A>(use: (ledger: Ledger) => Effect.Effect<A, Refusal>): Effect.Effect<A, Refusal> {
    const { clock, refuse, settings } = this.#host
    const useLive = (ledger: Ledger): Effect.Effect<A, Refusal> => {
      ledger.producers.expire(clock.currentTimeMillisUnsafe(), settings.current["producer.id.expiration.ms"])
      return use(ledger)
    }
    return this.#exclusively((log) =>
      this.#ledger !== undefined ? useLive(this.#ledger) : Effect.flatMap(
        replayLedger(log, clock.currentTimeMillisUnsafe(), refuse),
        ({ bytesReplayed, ledger }) => {
          this.#bytesSinceSnapshot += bytesReplayed
          return useLive(this.#ledger = ledger)
        }
      )
    )
  }

  #open(): Effect.Effect<PartitionLog, Refusal> {
    const key = { topic: this.topic.name, topicId: this.topic.id, index: this.index }
    return this.#host.store.open(key, () => this.topic.settings).pipe(
      Effect.catch(this.#host.refuse),
      Effect.map((log) => {
        log.onChange(() => this.notify())
        return this.#log = log
      })
    )
  }
}
