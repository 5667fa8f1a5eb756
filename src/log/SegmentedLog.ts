/**
 * What the memory and disk logs share: offsets, rolling, reads, the high watermark, and the order in which segments
 * are deleted and replaced. A subclass says where the bytes live and when they are committed.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import * as Header from "../schema/records/BatchHeader.ts"
import type { TopicSettings } from "../schema/settings/TopicSettings.ts"
import type { Slice } from "../schema/Slice.ts"
import type { Cleaned } from "../schema/storage/SegmentSummary.ts"
import type { PartitionKey, PartitionLog, ReadRange, Snapshot } from "../services/LogStore.ts"
import { attempt, fromThrown, StorageError } from "../services/StorageError.ts"
import { indexOf, locate, slicesOf } from "./LocalLog.ts"
import { type BatchPlace, type Segment, SEGMENT_SPAN_MAX } from "./Segment.ts"

/** The part of a log's state that its batches do not imply. */
export interface Bounds {
  readonly startOffset: number
  readonly cleaned: Cleaned
}

export const NEW_BOUNDS: Bounds = { startOffset: 0, cleaned: { upTo: 0 } }

interface Waiter {
  readonly offset: number
  readonly resume: (outcome: Effect.Effect<void, StorageError>) => void
}

export abstract class SegmentedLog<S extends Segment> implements PartitionLog {
  readonly key: PartitionKey
  /** Never empty. */
  readonly segments: Array<S>
  highWatermark: number

  protected readonly settings: () => TopicSettings
  protected bounds: Bounds
  protected leaderEpoch = -1
  /** Set once the log is closed or offline. */
  protected failure: StorageError | undefined
  /** Held by whatever changes the stored list of segments, or what is stored about them. */
  protected readonly upkeep: Semaphore.Semaphore = Semaphore.makeUnsafe(1)

  private readonly clock: Clock.Clock
  private readonly listeners: Array<() => void> = []
  private waiters: Array<Waiter> = []

  constructor(
    key: PartitionKey,
    settings: () => TopicSettings,
    clock: Clock.Clock,
    segments: Array<S>,
    bounds: Bounds
  ) {
    this.key = key
    this.settings = settings
    this.clock = clock
    this.segments = segments
    this.bounds = bounds
    this.highWatermark = this.endOffset
  }

  abstract readonly loadSnapshot: Effect.Effect<Snapshot | undefined, StorageError>
  abstract saveSnapshot(snapshot: Snapshot): Effect.Effect<void, StorageError>

  /** An empty segment to follow the last. It may throw. */
  protected abstract nextSegment(baseOffset: number): S
  /** Sets the commit of a batch that was just written on its way. */
  protected abstract written(settings: TopicSettings): void
  protected abstract storeBounds(bounds: Bounds): Effect.Effect<void, StorageError>
  /** Frees segments that have left the list. Reads in flight keep their bytes. */
  protected abstract discard(segments: ReadonlyArray<S>): Effect.Effect<void, StorageError>
  /** An empty segment outside the log, which is freed with the Scope unless it was installed. */
  protected abstract draft(baseOffset: number): Effect.Effect<S, StorageError, Scope.Scope>
  /** Stores `draft` in place of `replaced`, and calls `swap` at the moment that reads must switch to it. */
  protected abstract install(draft: S, replaced: ReadonlyArray<S>, swap: () => void): Effect.Effect<void, StorageError>

  protected get active(): S {
    return this.segments[this.segments.length - 1]
  }

  get startOffset(): number {
    return this.bounds.startOffset
  }

  get endOffset(): number {
    return this.active.endOffset
  }

  get sizeBytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.sizeBytes, 0)
  }

  get isServing(): boolean {
    return this.failure === undefined
  }

  get cleaned(): Cleaned {
    return this.bounds.cleaned
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener)
  }

  append(batch: Uint8Array, leaderEpoch: number): Effect.Effect<number, StorageError> {
    return this.whileOpen(() => {
      if (leaderEpoch < this.leaderEpoch) throw this.error("Fenced", `has seen leader epoch ${this.leaderEpoch}`)
      const settings = this.settings()
      const timeMs = this.timeOf(batch)
      const offset = this.endOffset
      Header.stamp(batch, offset, leaderEpoch)
      if (this.isFull(batch, timeMs, settings)) this.rollNow()
      this.write(batch, timeMs, settings)
      this.leaderEpoch = leaderEpoch
      this.written(settings)
      return offset
    })
  }

  committed(offset: number): Effect.Effect<void, StorageError> {
    return Effect.callback((resume) => {
      if (offset <= this.highWatermark) resume(Effect.void)
      else if (this.failure !== undefined) resume(Effect.fail(this.failure))
      // An interrupted waiter stays listed until the commit that it waited for, which is already on its way.
      else this.waiters.push({ offset, resume })
    })
  }

  read(range: ReadRange): Effect.Effect<ReadonlyArray<Slice>, StorageError, Scope.Scope> {
    return Effect.uninterruptible(Effect.suspend(() => {
      const releases: Array<() => void> = []
      const slices = this.whileOpen(() => slicesOf(this.segments, range, releases))
      return Effect.onExit(
        slices,
        () =>
          releases.length === 0
            ? Effect.void
            : Effect.addFinalizer(() => Effect.sync(() => releases.forEach((release) => release())))
      )
    }))
  }

  readBatches(from: number, bytesMax: number): Effect.Effect<ReadonlyArray<Uint8Array>, StorageError> {
    return this.whileOpen(() => {
      const found = locate(this.segments, from)
      return found === undefined ? [] : this.segments[found.index].readBatches(found.batch, bytesMax)
    })
  }

  findTimestamp(timestamp: number, from: number): Effect.Effect<number | undefined, StorageError> {
    return this.whileOpen(() =>
      locate(this.segments, from, (segment) => segment.findTimestamp(timestamp, from))?.batch.baseOffset
    )
  }

  get maxTimestamp(): Effect.Effect<number, StorageError> {
    return this.whileOpen(() =>
      this.segments.reduce((max, segment) => Math.max(max, segment.maxTimestamp), Header.NO_TIMESTAMP)
    )
  }

  get roll(): Effect.Effect<void, StorageError> {
    return this.whileOpen(() => this.rollNow())
  }

  deleteBefore(offset: number): Effect.Effect<void, StorageError> {
    return this.exclusively(Effect.gen({ self: this }, function*() {
      const startOffset = Math.min(offset, this.highWatermark)
      if (startOffset <= this.startOffset) return
      yield* this.changeBounds({ ...this.bounds, startOffset })
      if (startOffset === this.endOffset) yield* this.roll
      yield* this.discard(this.segments.splice(0, indexOf(this.segments, startOffset)))
    }))
  }

  markCleaned(cleaned: Cleaned): Effect.Effect<void, StorageError> {
    return this.exclusively(Effect.suspend(() => this.changeBounds({ ...this.bounds, cleaned })))
  }

  rewrite<E>(
    from: number,
    upTo: number,
    batches: Stream.Stream<Uint8Array, E>
  ): Effect.Effect<boolean, E | StorageError> {
    return Effect.scoped(Effect.gen({ self: this }, function*() {
      const replaced = yield* this.whileOpen(() =>
        this.segments.slice(indexOf(this.segments, from), indexOf(this.segments, upTo))
      )
      if (replaced[0]?.baseOffset !== from || replaced.at(-1)?.endOffset !== upTo) return false
      for (const segment of replaced) yield* this.checkOrder(segment)
      const writtenAtMs = replaced[replaced.length - 1].lastTimeMs
      const draft = yield* this.draft(from)
      yield* Stream.runForEachArray(batches, (chunk) =>
        this.whileOpen(() => {
          const interval = this.settings()["index.interval.bytes"]
          for (const batch of chunk) draft.append(batch, this.timeOf(batch, writtenAtMs), interval)
        }))
      draft.endOffset = upTo
      return yield* this.exclusively(Effect.suspend(() => {
        const index = this.segments.indexOf(replaced[0])
        if (index < 0) return Effect.succeed(false)
        return Effect.as(this.install(draft, replaced, () => this.segments.splice(index, replaced.length, draft)), true)
      }))
    }))
  }

  protected write(batch: Uint8Array, timeMs: number, settings: TopicSettings): void {
    this.active.append(batch, timeMs, settings["index.interval.bytes"])
  }

  /** Ends the log's service for good. Whoever waits for a commit is told `toWaiters`. */
  protected stop(failure: StorageError, toWaiters: StorageError = failure): void {
    this.failure = failure
    this.failWaiters(toWaiters)
    for (const listener of this.listeners) listener()
  }

  protected failWaiters(error: StorageError): void {
    for (const waiter of this.waiters.splice(0)) waiter.resume(Effect.fail(error))
  }

  protected commitUpTo(offset: number): void {
    if (offset <= this.highWatermark || this.failure !== undefined) return
    this.highWatermark = offset
    for (const listener of this.listeners) listener()
    if (this.waiters.length === 0) return
    const waiters = this.waiters
    this.waiters = waiters.filter((waiter) => waiter.offset > offset)
    for (const waiter of waiters) if (waiter.offset <= offset) waiter.resume(Effect.void)
  }

  protected whileOpen<A>(work: () => A): Effect.Effect<A, StorageError> {
    return Effect.suspend(() => {
      if (this.failure !== undefined) return Effect.fail(this.failure)
      try {
        return Effect.succeed(work())
      } catch (thrown) {
        return fromThrown(thrown)
      }
    })
  }

  protected exclusively<A>(change: Effect.Effect<A, StorageError>): Effect.Effect<A, StorageError> {
    return this.upkeep.withPermit(Effect.uninterruptible(Effect.andThen(this.whileOpen(() => {}), change)))
  }

  protected error(reason: StorageError["reason"], predicate: string): StorageError {
    return new StorageError({ reason, message: `Partition ${this.key.topic}-${this.key.index} ${predicate}` })
  }

  /** One wrong offset makes a reader skip intact batches, and a rewrite from what it read would erase them. */
  protected checkOrder(segment: S): Effect.Effect<void, StorageError> {
    return Effect.gen({ self: this }, function*() {
      let last: BatchPlace | undefined
      const checkMore = this.whileOpen(() => this.segments.includes(segment) && (last = segment.checkAfter(last)))
      while (yield* checkMore) yield* Effect.yieldNow
    })
  }

  private changeBounds(bounds: Bounds): Effect.Effect<void, StorageError> {
    return Effect.andThen(this.storeBounds(bounds), attempt(() => void (this.bounds = bounds)))
  }

  private timeOf(batch: Uint8Array, otherwiseMs?: number): number {
    const timestamp = Header.maxTimestamp(batch)
    return timestamp >= 0 ? timestamp : otherwiseMs ?? this.clock.currentTimeMillisUnsafe()
  }

  /** As in Kafka, a segment's age is measured between its records' timestamps. */
  private isFull(batch: Uint8Array, timeMs: number, settings: TopicSettings): boolean {
    const { active } = this
    return active.sizeBytes + batch.length > Math.min(settings["segment.bytes"], SEGMENT_SPAN_MAX)
      || timeMs - active.firstTimeMs > settings["segment.ms"]
      || Header.lastOffset(batch) - active.baseOffset > SEGMENT_SPAN_MAX
  }

  private rollNow(): void {
    if (this.active.sizeBytes > 0) this.segments.push(this.nextSegment(this.endOffset))
  }
}

/**
 * Whether a log's append is known never to wait. A wrapper passes on any mark that a log may have, so only the function
 * itself can tell that it is not wrapped.
 */
export const appendsAtOnce = (log: PartitionLog): boolean => log.append === SegmentedLog.prototype.append
