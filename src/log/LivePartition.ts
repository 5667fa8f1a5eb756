/**
 * One partition: its log, opened on first use, and the state of its producers, which guards each append. That state is
 * replayed from the log, and stored now and then in a snapshot so that the next replay is short.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { makeRationedLog, type Warn } from "../runtime/rationedLog.ts"
import { monotonicMs } from "../runtime/time.ts"
import * as BatchHeader from "../schema/records/BatchHeader.ts"
import { buildMarker, type Marker } from "../schema/records/marker.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { Cluster, type Leader } from "../services/Cluster.ts"
import { LogStore, type PartitionLog } from "../services/LogStore.ts"
import { Settings } from "../services/Settings.ts"
import { StorageError } from "../services/StorageError.ts"
import type { Appended, Ledger, LiveTopic, Partition, Traffic } from "../services/Topics.ts"
import { ProducerCensus } from "./state/ProducerCensus.ts"
import { type Enlistment, Newcomers, ProducerState, type ProducerSummary } from "./state/ProducerState.ts"

/** How much a replay reads between two turns of the event loop. */
const STEP_BYTES = 1024 * 1024

/** The most that a restart replays to learn a partition's producers. */
const SNAPSHOT_INTERVAL_BYTES = 32 * 1024 * 1024

/** Between two snapshots that are due for the number of batches, and not for their bytes. */
const SNAPSHOT_PAUSE_MS = 2000
/** A large snapshot waits until the batches since the last have cost the database so many times its size, or so long. */
const SNAPSHOT_COST_RATIO = 4
const SNAPSHOT_PAUSE_MS_MAX = 60_000
/** About what a batch costs the database beside its bytes. */
const BATCH_COST_BYTES = 512

const NOT_LEADER = refusal(ErrorCode.NotLeaderOrFollower)
/** Every producer retries this code. */
const EARLIEST_FIRST = refusal(ErrorCode.NotEnoughReplicas, "This producer's earlier batches must come first")

const ledgerOf = (log: PartitionLog, producers: ProducerState): Ledger => ({
  log,
  producers,
  get stableOffset() {
    return producers.transactions.stableOffset(log)
  }
})

/** Learns a partition's producers and transactions from its latest snapshot and the batches after it. */
const replayLedger = Effect.fnUntraced(function*(log: PartitionLog, nowMs: number, refuse: Partition["refuse"]) {
  const snapshot = log.endOffset === 0 ? undefined : yield* Effect.catch(log.loadSnapshot, refuse)
  const restored = snapshot && ProducerState.fromSnapshot(snapshot.bytes)
  const producers = restored ?? new ProducerState()
  const knownUpTo = restored === undefined ? 0 : snapshot?.offset ?? 0
  if (knownUpTo < log.startOffset) producers.transactions.forgetOpen()

  let [batchesReplayed, bytesReplayed] = [0, 0]
  let offset = Math.max(log.startOffset, knownUpTo)
  /** Compaction leaves gaps too, but never takes a marker that is needed. */
  const passOver = (upTo: number) => {
    if (offset < upTo && offset >= log.cleaned.upTo) producers.transactions.noteGap(offset)
  }
  while (offset < log.endOffset) {
    const read = yield* Effect.result(log.readBatches(offset, STEP_BYTES))
    if (read._tag === "Failure") {
      // Damage costs its own records, and must not end all writing to the partition.
      producers.transactions.noteGap(offset)
      offset = read.failure.resumeOffset ?? (yield* refuse(read.failure))
      yield* Effect.ignore(refuse(read.failure))
      continue
    }
    if (read.success.length === 0) break
    for (const batch of read.success) {
      passOver(BatchHeader.baseOffset(batch))
      producers.record(batch, BatchHeader.baseOffset(batch), nowMs, log.highWatermark)
      batchesReplayed++
      bytesReplayed += batch.length
      offset = BatchHeader.lastOffset(batch) + 1
    }
    if (offset < log.endOffset) yield* Effect.yieldNow
  }
  passOver(log.endOffset)
  return { ledger: ledgerOf(log, producers), batchesReplayed, bytesReplayed }
})

const traceReplay = Effect.fn("Partition.replay", { captureStackTrace: false })(
  function*(replay: ReturnType<typeof replayLedger>, { index, topic }: Partition) {
    yield* Effect.annotateCurrentSpan({ topic: topic.name, partition: index })
    const replayed = yield* replay
    yield* Effect.annotateCurrentSpan({ batches: replayed.batchesReplayed, bytes: replayed.bytesReplayed })
    return replayed
  }
)

/** What all partitions share. */
interface PartitionHost {
  readonly store: LogStore["Service"]
  readonly cluster: Cluster["Service"]
  readonly settings: Settings["Service"]
  readonly clock: Clock.Clock
  readonly warn: Warn
  readonly refuse: Partition["refuse"]
  /** Told how many producers and aborts a partition has gained. */
  readonly onGrowth: (producers: number, aborts: number) => void
  readonly inBackground: (work: Effect.Effect<void>) => Fiber.Fiber<void>
}

export const makePartitionHost = Effect.fnUntraced(function*(
  allPartitions: () => ReadonlyArray<Partition>
): Effect.fn.Return<PartitionHost, never, LogStore | Cluster | Settings | Scope.Scope> {
  const [store, cluster, settings, clock] = yield* Effect.all([LogStore, Cluster, Settings, Clock.Clock])
  const warn = yield* makeRationedLog
  const inBackground = yield* FiberSet.makeRuntime()
  const producersMax = settings.current["producer.id.max.count"]
  const census = new ProducerCensus(
    () => allPartitions().flatMap(({ openedLedger }) => openedLedger?.producers ?? []),
    producersMax
  )

  const onGrowth = (producers: number, aborts: number): void => {
    if (producers <= 0 && aborts <= 0) return
    const forgotten = census.grew(producers, aborts, clock.currentTimeMillisUnsafe())
    if (forgotten === undefined) return
    inBackground(warn(
      `Forgot ${forgotten.count} producers that were idle for ${Math.floor(forgotten.idleMs / 1000)} s or more, since `
        + `producer.id.max.count is ${producersMax}. Use fewer and longer-lived producers, or raise it`
    ))
  }

  const refuse: Partition["refuse"] = ({ message, reason }) => {
    if (reason === "Closed" || reason === "Fenced") return Effect.fail(NOT_LEADER)
    const told = cluster.traits.showsStorageErrors ? message : "The cluster's storage failed: see the broker's log"
    return Effect.andThen(warn(message), Effect.fail(refusal(ErrorCode.KafkaStorageError, told)))
  }

  return { store, cluster, settings, clock, warn, refuse, onGrowth, inBackground }
})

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
  /** As it was when the log was opened. */
  #leaderEpoch = 0
  #bytesSinceSnapshot = 0
  #batchesSinceSnapshot = 0
  #snapshotAtMs = -Infinity
  #newcomers: Newcomers | undefined
  #failedReplay: { readonly why: Refusal; readonly untilMs: number } | undefined

  constructor(topic: LiveTopic, index: number, host: PartitionHost) {
    this.topic = topic
    this.index = index
    this.#host = host
  }

  get refuse(): Partition["refuse"] {
    return this.#host.refuse
  }

  get leader(): Leader | undefined {
    return this.#host.cluster.leaderOf(this.topic.id, this.index)
  }

  get isLedHere(): boolean {
    return this.leader?.nodeId === this.#host.cluster.nodeId
  }

  get log(): Effect.Effect<PartitionLog, Refusal> {
    const log = this.openedLog
    return log === undefined ? this.#exclusively(Effect.succeed) : Effect.succeed(log)
  }

  /** Where leaders move, a log that has closed can be opened again. Elsewhere one that has gone offline stays so. */
  get openedLog(): PartitionLog | undefined {
    return this.#host.cluster.traits.leadersMove && !this.#log?.isServing ? undefined : this.#log
  }

  get ledger(): Effect.Effect<Ledger, Refusal> {
    const ledger = this.openedLedger
    return ledger === undefined ? this.#withLedger(Effect.succeed) : Effect.succeed(ledger)
  }

  get openedLedger(): Ledger | undefined {
    return this.#ledger?.log === this.openedLog ? this.#ledger : undefined
  }

  append(batch: Uint8Array, enlistment?: Enlistment, onto?: Ledger): Effect.Effect<Appended, Refusal> {
    return this.#withLedger((ledger): Effect.Effect<Appended, Refusal> => {
      if (onto !== undefined && onto !== ledger) return Effect.fail(NOT_LEADER)
      const verdict = ledger.producers.check(batch, enlistment)
      if (verdict._tag === "Fresh") {
        return this.#mayOvertake(ledger, batch) ? Effect.fail(EARLIEST_FIRST) : this.#write(ledger, batch)
      }
      if (verdict._tag === "Refusal") return Effect.fail(verdict)
      const { baseOffset, lastOffset, maxTimestamp } = verdict
      return Effect.succeed({ log: ledger.log, baseOffset, endOffset: lastOffset + 1, maxTimestamp })
    })
  }

  appendMarker(marker: Marker, onto?: Ledger): Effect.Effect<Appended, Refusal> {
    return this.#withLedger((ledger) => {
      const verdict = onto !== undefined && onto !== ledger ? NOT_LEADER : ledger.producers.checkMarker(marker)
      return verdict._tag === "Refusal"
        ? Effect.fail(verdict)
        : this.#write(ledger, buildMarker(marker, this.#host.clock.currentTimeMillisUnsafe()))
    })
  }

  committed({ endOffset, log }: Pick<Appended, "log" | "endOffset">): Effect.Effect<void, Refusal> {
    return Effect.catch(log.committed(endOffset), this.#host.refuse)
  }

  get producers(): Effect.Effect<ReadonlyArray<ProducerSummary>, Refusal> {
    return this.#withLedger(({ producers }) => Effect.succeed(producers.summaries()))
  }

  get snapshot(): Effect.Effect<void, Refusal> {
    // The state is taken under the lock, and stored outside it, so that appends go on meanwhile.
    return Effect.flatten(this.#withLedger(({ log, producers }) => {
      const { doubtfulBefore } = producers.transactions
      // A snapshot would outlast the repair of the file. Compaction needs one, and so drops nothing on a guess.
      if (log.startOffset < doubtfulBefore) {
        const message = `Partition ${this.topic.name}-${this.index} may have lost a transaction's marker at offset `
          + `${doubtfulBefore}, and is not compacted: restore that segment, and restart`
        return Effect.succeed(this.#host.refuse(new StorageError({ reason: "Damaged", message })))
      }
      producers.transactions.prune(log)
      const snapshot = { offset: log.endOffset, bytes: producers.toSnapshot() }
      this.#bytesSinceSnapshot = this.#batchesSinceSnapshot = 0
      const save = Effect.andThen(log.committed(snapshot.offset), log.saveSnapshot(snapshot))
      return Effect.succeed(Effect.catch(save, this.#host.refuse))
    }))
  }

  get isWorthSnapshot(): boolean {
    const bytesMin = this.#host.cluster.traits.snapshotAtCloseBytesMin
    return this.openedLedger !== undefined && this.#bytesSinceSnapshot >= bytesMin
  }

  /** Waits until no open or append is under way. */
  get settled(): Effect.Effect<void> {
    return this.#lock.withPermit(Effect.void)
  }

  notify(): void {
    // A copy, since a watcher may add itself again.
    if (this.watchers.size > 0) { for (const watcher of Array.from(this.watchers)) watcher(this) }
  }

  #mayOvertake({ producers }: Ledger, batch: Uint8Array): boolean {
    const id = BatchHeader.producerId(batch)
    if (!this.#host.cluster.traits.leadersMove || id < 0 || producers.knows(id)) return false
    return !(this.#newcomers ??= new Newcomers()).admits(batch)
  }

  #write(ledger: Ledger, batch: Uint8Array): Effect.Effect<Appended, Refusal> {
    const { log, producers: { transactions } } = ledger
    if (BatchHeader.isTransactional(batch)) transactions.appendingAt = log.endOffset
    return Effect.matchEffect(log.append(batch, this.#leaderEpoch), {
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
    const nowMs = this.#host.clock.currentTimeMillisUnsafe()
    const { size, transactions: { abortCount } } = producers
    producers.record(batch, baseOffset, nowMs, log.highWatermark)
    this.#host.onGrowth(producers.size - size, producers.transactions.abortCount - abortCount)
    if (BatchHeader.isTransactional(batch)) {
      producers.transactions.appendingAt = Infinity
      // The log told its readers of the batch before it could move the last stable offset.
      if (log.highWatermark > baseOffset) this.notify()
    }
    this.#bytesSinceSnapshot += batch.length
    if (this.#bytesSinceSnapshot >= SNAPSHOT_INTERVAL_BYTES || this.#hasManyBatchesToReplay(producers)) {
      this.#bytesSinceSnapshot = 0
      this.#host.inBackground(Effect.ignore(this.snapshot))
    }
    const endOffset = baseOffset + BatchHeader.lastOffsetDelta(batch) + 1
    this.traffic.recordsInTotal += endOffset - baseOffset
    this.traffic.bytesInTotal += batch.length
    return { log, baseOffset, endOffset, maxTimestamp: BatchHeader.maxTimestamp(batch) }
  }

  #hasManyBatchesToReplay({ snapshotBytes }: ProducerState): boolean {
    if (++this.#batchesSinceSnapshot < this.#host.cluster.traits.snapshotIntervalBatches) return false
    const costBytes = this.#bytesSinceSnapshot + this.#batchesSinceSnapshot * BATCH_COST_BYTES
    const isPaidFor = costBytes >= snapshotBytes * SNAPSHOT_COST_RATIO
    const nowMs = monotonicMs(this.#host.clock)
    if (nowMs - this.#snapshotAtMs < (isPaidFor ? SNAPSHOT_PAUSE_MS : SNAPSHOT_PAUSE_MS_MAX)) return false
    this.#batchesSinceSnapshot = 0
    this.#snapshotAtMs = nowMs
    return true
  }

  #exclusively<A>(use: (log: PartitionLog) => Effect.Effect<A, Refusal>): Effect.Effect<A, Refusal> {
    return this.#lock.withPermit(Effect.uninterruptible(Effect.suspend(() => {
      if (this.topic.isDeleted) return Effect.fail(refusal(ErrorCode.UnknownTopicOrPartition))
      const log = this.openedLog
      return log === undefined ? Effect.flatMap(this.#open(), use) : use(log)
    })))
  }

  #withLedger<A>(use: (ledger: Ledger) => Effect.Effect<A, Refusal>): Effect.Effect<A, Refusal> {
    const { clock, settings } = this.#host
    const useLive = (ledger: Ledger): Effect.Effect<A, Refusal> => {
      ledger.producers.expire(clock.currentTimeMillisUnsafe(), settings.current["producer.id.expiration.ms"])
      return use(ledger)
    }
    return this.#exclusively((log) =>
      this.#ledger?.log === log ? useLive(this.#ledger) : Effect.flatMap(this.#replay(log), useLive)
    )
  }

  #replay(log: PartitionLog): Effect.Effect<Ledger, Refusal> {
    const { clock, cluster, refuse } = this.#host
    const failed = this.#failedReplay
    if (failed !== undefined && monotonicMs(clock) < failed.untilMs) return Effect.fail(failed.why)
    const replay = replayLedger(log, clock.currentTimeMillisUnsafe(), refuse)
    return Effect.mapBoth(log.endOffset === 0 ? replay : traceReplay(replay, this), {
      onFailure: (why) => {
        if (log.isServing) this.#failedReplay = { why, untilMs: monotonicMs(clock) + cluster.traits.replayBackoffMs }
        return why
      },
      onSuccess: ({ batchesReplayed, bytesReplayed, ledger }) => {
        this.#bytesSinceSnapshot = bytesReplayed
        this.#batchesSinceSnapshot = batchesReplayed
        this.#ledger = ledger
        const { size, transactions } = ledger.producers
        this.#host.onGrowth(size, transactions.abortCount)
        // Their expiry must hear of them, even if nothing is written again.
        if (size > 0) this.notify()
        return ledger
      }
    })
  }

  #open(): Effect.Effect<PartitionLog, Refusal> {
    const key = { topic: this.topic.name, topicId: this.topic.id, index: this.index }
    return this.#host.store.open(key, () => this.topic.settings).pipe(
      Effect.catch(this.#host.refuse),
      Effect.map((log) => {
        log.onChange(() => {
          // The memory of a partition that has moved is not kept for its return.
          if (this.#log === log && this.openedLog === undefined) this.#log = this.#ledger = this.#newcomers = undefined
          this.notify()
        })
        this.#leaderEpoch = this.leader?.epoch ?? 0
        return this.#log = log
      })
    )
  }
}
