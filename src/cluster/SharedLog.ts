/**
 * A partition's log for one opening by its leader. It runs ahead of the database by what waits to be committed. If any
 * of that fails it closes, so no offset that it handed out is ever acknowledged for another batch.
 */
import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import type { Commits, Committer } from "../fibers/commitLoop.ts"
import type { Bounds, LogRow, Placement } from "../schema/clusterRows.ts"
import * as Header from "../schema/records/BatchHeader.ts"
import type { TopicSettings } from "../schema/settings/TopicSettings.ts"
import type { Slice } from "../schema/Slice.ts"
import type { Cleaned } from "../schema/storage/SegmentSummary.ts"
import { isInternalTopic } from "../schema/topicNames.ts"
import type { Database } from "../services/clusterStorage.ts"
import type { PartitionKey, PartitionLog, ReadRange, Snapshot } from "../services/LogStore.ts"
import { StorageError } from "../services/StorageError.ts"
import { gather, type ReadExtents, type Source } from "./extentReader.ts"
import * as Sql from "./postgres/statements.ts"
import { type Change, concat } from "./state/pack.ts"
import * as Segments from "./state/SharedSegment.ts"
import { Tail, type TailBudget, weightOf } from "./state/Tail.ts"
import type { View } from "./View.ts"
import { writeDraft } from "./writeDraft.ts"

/** In one commit. */
export const SEGMENTS_DROPPED_MAX = 1000

export interface LogHost {
  readonly view: View
  readonly clock: Clock.Clock
  readonly database: Database["Service"]
  readonly commits: Commits
  readonly tails: TailBudget
  readonly readExtents: ReadExtents
  readonly onClosed: (log: SharedLog) => void
}

/** A log as the database had it when this broker fenced it. */
export interface Fenced extends LogRow {
  readonly placement: Placement
  readonly session: number
  readonly opening: string
}

export interface Opened extends Omit<Fenced, "head" | "segments"> {
  readonly endOffset: number
  readonly bounds: Bounds
  /** Oldest first. The log takes them over. */
  readonly segments: Array<Segments.SharedSegment>
}

interface Waiter {
  readonly offset: number
  readonly resume: (outcome: Effect.Effect<void, StorageError>) => void
}

interface Awaited {
  readonly apply: () => void
  readonly done: Deferred.Deferred<void, StorageError>
}

export const notLeader = ({ index, topic }: PartitionKey): StorageError =>
  new StorageError({ reason: "Fenced", message: `Partition ${topic}-${index} is not led by this broker` })

export class SharedLog implements PartitionLog, Committer {
  readonly key: PartitionKey
  readonly id: number
  readonly opening: string
  /** A coordinator reads all of its log before it serves, and an object for each commit would take minutes. */
  readonly usesObjects: boolean
  readonly placement: Placement
  /** Never empty. */
  readonly segments: Array<Segments.SharedSegment>
  highWatermark: number
  isInDoubt = false

  readonly #host: LogHost
  readonly #settings: () => TopicSettings
  readonly #session: number
  readonly #source: Source
  readonly #listeners: Array<() => void> = []
  /** Held by whatever changes the bounds, or takes segments away. */
  readonly #upkeep = Semaphore.makeUnsafe(1)
  readonly #awaited = new Map<Change, Awaited>()
  #waiters: Array<Waiter> = []
  #bounds: Bounds
  #leaderEpoch = -1
  #failure: StorageError | undefined
  #snapshot: Snapshot | "stored" | undefined

  constructor(key: PartitionKey, settings: () => TopicSettings, opened: Opened, host: LogHost) {
    this.key = key
    this.id = opened.id
    this.opening = opened.opening
    this.usesObjects = host.commits.hasObjects && !isInternalTopic(key.topic)
    this.placement = opened.placement
    this.segments = opened.segments
    if (this.segments.length === 0) this.segments.push(Segments.emptySegment(randomUUID(), opened.endOffset))
    this.highWatermark = opened.endOffset
    this.#host = host
    this.#settings = settings
    this.#session = opened.session
    this.#bounds = opened.bounds
    const { snapshotBytes: bytes, snapshotOffset: offset } = opened
    this.#snapshot = offset === null ? undefined : bytes === null ? "stored" : { offset, bytes: new Uint8Array(bytes) }
    const check = this.#whileOpen(() => Effect.void)
    const { segments, usesObjects } = this
    this.#source = { segments, usesObjects, tail: new Tail(opened.endOffset), readExtents: host.readExtents, check }
  }

  get #active(): Segments.SharedSegment {
    return this.segments[this.segments.length - 1]
  }

  get startOffset(): number {
    return this.#bounds.startOffset
  }

  get endOffset(): number {
    return this.#active.endOffset
  }

  get sizeBytes(): number {
    return this.segments.reduce((sum, segment) => sum + segment.sizeBytes, 0)
  }

  get cleaned(): Cleaned {
    return this.#bounds.cleaned
  }

  get isServing(): boolean {
    return this.#failure === undefined && this.#host.view.leads(this.placement)
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener)
  }

  append(batch: Uint8Array, leaderEpoch: number): Effect.Effect<number, StorageError> {
    return this.#admitted(() => {
      if (leaderEpoch < this.#leaderEpoch) {
        return Effect.fail(this.#error("Fenced", `has seen leader epoch ${this.#leaderEpoch}`))
      }
      this.#leaderEpoch = leaderEpoch
      const offset = this.endOffset
      const timeMs = Segments.timeOf(batch, this.#host.clock.currentTimeMillisUnsafe())
      Header.stamp(batch, offset, leaderEpoch)
      if (Segments.isFull(this.#active, batch, timeMs, this.#settings())) this.#rollNow()
      Segments.extend(this.#active, batch, timeMs)
      const copy = new Uint8Array(batch)
      this.#source.tail.push(copy)
      this.#host.commits.add(this, { batch: copy, segments: [Segments.rowOf(this.#active)] })
      return Effect.succeed(offset)
    })
  }

  committed(offset: number): Effect.Effect<void, StorageError> {
    return Effect.callback((resume) => {
      if (offset <= this.highWatermark) resume(Effect.void)
      else if (this.#failure !== undefined) resume(Effect.fail(this.#failure))
      else this.#waiters.push({ offset, resume })
    })
  }

  read(range: ReadRange): Effect.Effect<ReadonlyArray<Slice>, StorageError> {
    return Effect.suspend(() => {
      const startOffset = this.startOffset
      return Effect.map(gather(this.#source, range), (batches) => {
        // The reader must learn that its records were deleted meanwhile, rather than skip them.
        const wasOvertaken = range.from >= startOffset && range.from < this.startOffset
        if (wasOvertaken || batches.length === 0) return []
        if (batches[0].length > range.bytesMax && !range.wholeFirstBatch) return []
        return [concat(batches, Math.max(range.bytesMax, batches[0].length))]
      })
    })
  }

  readBatches(from: number, bytesMax: number): Effect.Effect<ReadonlyArray<Uint8Array>, StorageError> {
    return gather(this.#source, { from, upTo: Infinity, bytesMax })
  }

  findTimestamp(timestamp: number, from: number): Effect.Effect<number | undefined, StorageError> {
    return Effect.map(
      gather(this.#source, { from, upTo: Infinity, bytesMax: 1, timestamp }),
      (batches) => batches.length === 0 ? undefined : Header.baseOffset(batches[0])
    )
  }

  get maxTimestamp(): Effect.Effect<number, StorageError> {
    return this.#whileOpen(() =>
      Effect.succeed(this.segments.reduce((max, each) => Math.max(max, each.maxTimestamp), Header.NO_TIMESTAMP))
    )
  }

  get loadSnapshot(): Effect.Effect<Snapshot | undefined, StorageError> {
    return this.#whileOpen(() => {
      if (this.#snapshot !== "stored") return Effect.succeed(this.#snapshot)
      // It may be a later leader's, and lie past this log's end.
      return Effect.map(
        this.#host.database.run(Sql.readSnapshot, [this.id]),
        (rows) => rows.find(({ offset }) => offset <= this.endOffset)
      )
    })
  }

  saveSnapshot({ bytes, offset }: Snapshot): Effect.Effect<void, StorageError> {
    return this.#admitted(() =>
      offset > this.endOffset
        ? Effect.void
        : this.#commit({ snapshot: { offset, bytes: new Uint8Array(bytes) } }, () => this.#snapshot = "stored")
    )
  }

  get roll(): Effect.Effect<void, StorageError> {
    return this.#whileOpen(() => Effect.succeed(this.#rollNow()))
  }

  deleteBefore(offset: number): Effect.Effect<void, StorageError> {
    const step = this.#exclusively(() => {
      const wanted = Math.min(offset, this.highWatermark)
      if (wanted <= this.startOffset) return Effect.succeed(true)
      if (wanted === this.endOffset) this.#rollNow()
      const startOffset = Math.min(wanted, this.segments.at(SEGMENTS_DROPPED_MAX)?.baseOffset ?? Infinity)
      const bounds = { ...this.#bounds, startOffset: Math.max(startOffset, this.startOffset) }
      const droppedIds = this.segments.slice(0, Segments.indexOf(this.segments, startOffset)).map(({ id }) => id)
      const drop = () => {
        this.#bounds = bounds
        this.segments.splice(0, droppedIds.length)
      }
      return Effect.as(this.#commit({ bounds, droppedIds }, drop), startOffset === wanted)
    })
    return Effect.flatMap(step, (isDone) => isDone ? Effect.void : this.deleteBefore(offset))
  }

  markCleaned(cleaned: Cleaned): Effect.Effect<void, StorageError> {
    return this.#exclusively(() => {
      const bounds = { ...this.#bounds, cleaned }
      return this.#commit({ bounds }, () => this.#bounds = bounds)
    })
  }

  rewrite<E>(
    from: number,
    upTo: number,
    batches: Stream.Stream<Uint8Array, E>
  ): Effect.Effect<boolean, E | StorageError> {
    return Effect.gen({ self: this }, function*() {
      yield* this.#source.check
      const { segments } = this
      const replaced = segments.slice(Segments.indexOf(segments, from), Segments.indexOf(segments, upTo))
      if (replaced[0]?.baseOffset !== from || replaced.at(-1)?.endOffset !== upTo) return false
      yield* this.committed(upTo)
      const draft = Segments.emptySegment(randomUUID(), from)
      const writtenAtMs = replaced[replaced.length - 1].lastTimeMs
      const { id: logId, usesObjects } = this
      yield* writeDraft({ ...this.#host, session: this.#session, logId, usesObjects, writtenAtMs }, draft, batches)
      draft.endOffset = upTo

      return yield* this.#exclusively(() => {
        const index = segments.indexOf(replaced[0])
        if (index < 0 || !replaced.every((segment, n) => segments[index + n] === segment)) return Effect.succeed(false)
        const change: Change = {
          // A roll is not stored by itself, and the next leader must not append to the draft.
          segments: [draft, segments[index + replaced.length]].map(Segments.rowOf),
          droppedIds: replaced.map(({ id }) => id),
          draftId: draft.sizeBytes > 0 ? draft.id : undefined
        }
        const swap = () => {
          segments.splice(index, replaced.length, draft)
          this.#source.tail.dropBefore(upTo)
        }
        return Effect.as(this.#commit(change, swap), true)
      })
    })
  }

  onCommitted(changes: ReadonlyArray<Change>): void {
    if (this.#failure !== undefined) return
    let weight = 0
    for (const { batch } of changes) {
      if (batch === undefined) continue
      this.highWatermark = Header.lastOffset(batch) + 1
      weight += weightOf(batch)
    }
    const awaited = changes.flatMap((change) => this.#awaited.get(change) ?? [])
    for (const change of changes) this.#awaited.delete(change)
    for (const { apply } of awaited) apply()
    if (weight > 0) this.#announce(weight)
    for (const { done } of awaited) Deferred.doneUnsafe(done, Effect.void)
  }

  /** Whoever waits for a commit is told `cause`, unless the commit may have been taken. Later calls are not to retry. */
  close(cause: StorageError): void {
    if (this.#failure !== undefined) return
    this.#failure = cause.reason === "Failed" ? this.#error("Closed", `must be opened again. ${cause.message}`) : cause
    const outcome = Effect.fail(
      this.isInDoubt ? new StorageError({ reason: "UnknownOutcome", message: cause.message }) : cause
    )
    this.#source.tail.dropBefore(this.endOffset)
    this.#host.onClosed(this)
    for (const listener of this.#listeners) listener()
    for (const { resume } of this.#waiters.splice(0)) resume(outcome)
    for (const { done } of this.#awaited.values()) Deferred.doneUnsafe(done, outcome)
    this.#awaited.clear()
  }

  #announce(weight: number): void {
    const upTo = this.highWatermark
    this.#host.tails.charge({ tail: this.#source.tail, upTo, weight })
    const served = this.#waiters.filter(({ offset }) => offset <= upTo)
    this.#waiters = this.#waiters.filter(({ offset }) => offset > upTo)
    for (const listener of this.#listeners) listener()
    for (const { resume } of served) resume(Effect.void)
  }

  /** `apply` is called at the moment that the change is known to be committed. */
  #commit(change: Change, apply: () => void): Effect.Effect<void, StorageError> {
    const done = Deferred.makeUnsafe<void, StorageError>()
    this.#awaited.set(change, { apply, done })
    this.#host.commits.add(this, change)
    return Deferred.await(done)
  }

  #whileOpen<A>(work: () => Effect.Effect<A, StorageError>): Effect.Effect<A, StorageError> {
    return Effect.suspend(() => this.#ifOpen(work))
  }

  #ifOpen<A>(work: () => Effect.Effect<A, StorageError>): Effect.Effect<A, StorageError> {
    return this.isServing ? work() : Effect.fail(this.#failure ?? notLeader(this.key))
  }

  #admitted<A>(work: () => Effect.Effect<A, StorageError>): Effect.Effect<A, StorageError> {
    return this.#whileOpen(() => this.#host.commits.admit(() => this.#ifOpen(work)))
  }

  #exclusively<A>(work: () => Effect.Effect<A, StorageError>): Effect.Effect<A, StorageError> {
    return this.#upkeep.withPermit(Effect.uninterruptible(this.#admitted(work)))
  }

  #rollNow(): void {
    if (this.#active.sizeBytes > 0) this.segments.push(Segments.emptySegment(randomUUID(), this.endOffset))
  }

  #error(reason: StorageError["reason"], predicate: string): StorageError {
    return new StorageError({ reason, message: `Partition ${this.key.topic}-${this.key.index} ${predicate}` })
  }
}
