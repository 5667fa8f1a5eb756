/** A LogStore and a Catalog from nothing, in arrays and Maps. It is plain rather than quick, and bounds no memory. */
import { Effect, Layer, Stream } from "effect"
import {
  Catalog,
  type CatalogChange,
  type CatalogTopic,
  type Cleaned,
  LogStore,
  type Overrides,
  type PartitionLog,
  type ReadRange,
  type SegmentSummary,
  type Snapshot,
  StorageError,
  type TopicSettings
} from "effect-broker/effect"
import { randomUUID } from "node:crypto"

/** Where the fields that a store needs lie in the header of Kafka's record batch. */
const AT = { baseOffset: 0, leaderEpoch: 12, lastOffsetDelta: 23, maxTimestamp: 35 }

interface Batch {
  readonly bytes: Uint8Array
  readonly baseOffset: number
  readonly endOffset: number
  readonly maxTimestamp: number
}

const viewOf = (bytes: Uint8Array) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
const sizeOf = (batches: ReadonlyArray<Batch>) => batches.reduce((sum, { bytes }) => sum + bytes.length, 0)
const latestOf = (batches: ReadonlyArray<Batch>) => batches.reduce((max, each) => Math.max(max, each.maxTimestamp), -1)

/** The caller reuses its bytes, so they are copied. */
const copyOf = (bytes: Uint8Array): Batch => {
  const view = viewOf(bytes)
  const baseOffset = Number(view.getBigInt64(AT.baseOffset))
  const endOffset = baseOffset + view.getInt32(AT.lastOffsetDelta) + 1
  return {
    bytes: new Uint8Array(bytes),
    baseOffset,
    endOffset,
    maxTimestamp: Number(view.getBigInt64(AT.maxTimestamp))
  }
}

class ArrayLog implements PartitionLog {
  startOffset = 0
  endOffset = 0
  isServing = true
  cleaned: Cleaned = { upTo: 0 }
  readonly #settings: () => TopicSettings
  readonly #listeners: Array<() => void> = []
  #batches: Array<Batch> = []
  /** The base offset of each segment. */
  #bases = [0]
  #leaderEpoch = -1
  #snapshot: Snapshot | undefined

  constructor(settings: () => TopicSettings) {
    this.#settings = settings
  }

  /** An append is committed at once. */
  get highWatermark() {
    return this.endOffset
  }

  get sizeBytes() {
    return sizeOf(this.#batches)
  }

  get segments(): Array<SegmentSummary> {
    return this.#bases.map((baseOffset, index) => this.#summary(baseOffset, this.#bases[index + 1] ?? this.endOffset))
  }

  readonly maxTimestamp = this.#whileOpen(() => latestOf(this.#batches))
  readonly loadSnapshot = this.#whileOpen(() => this.#snapshot)
  readonly roll = this.#whileOpen(() => this.#roll())

  onChange(listener: () => void) {
    this.#listeners.push(listener)
  }

  append(bytes: Uint8Array, leaderEpoch: number) {
    return Effect.suspend(() =>
      leaderEpoch < this.#leaderEpoch
        ? Effect.fail(new StorageError({ reason: "Fenced", message: "A later leader has written to the partition" }))
        : this.#whileOpen(() => this.#append(bytes, leaderEpoch))
    )
  }

  committed(offset: number) {
    return Effect.suspend(() => offset <= this.endOffset ? Effect.void : this.#whileOpen(() => {}))
  }

  read({ bytesMax, from, upTo, wholeFirstBatch }: ReadRange) {
    return this.#whileOpen(() => {
      const wanted = this.#between(from, upTo).map(({ bytes }) => bytes)
      if (wanted[0]?.length > bytesMax) return wholeFirstBatch ? [wanted[0]] : []
      let room = bytesMax
      return wanted.flatMap((bytes) => {
        const slices = room > 0 ? [bytes.subarray(0, room)] : []
        room -= bytes.length
        return slices
      })
    })
  }

  readBatches(from: number, bytesMax: number) {
    return this.#whileOpen(() => {
      let room = bytesMax
      const onward = this.#between(from, this.endOffset).map(({ bytes }) => bytes)
      return onward.filter((bytes, index) => (room -= bytes.length) >= 0 || index === 0)
    })
  }

  findTimestamp(timestamp: number, from: number) {
    return this.#whileOpen(() =>
      this.#between(from, this.endOffset).find(({ maxTimestamp }) => maxTimestamp >= timestamp)?.baseOffset
    )
  }

  saveSnapshot({ bytes, offset }: Snapshot) {
    return this.#whileOpen(() => {
      if (offset <= this.endOffset) this.#snapshot = { offset, bytes: new Uint8Array(bytes) }
    })
  }

  deleteBefore(offset: number) {
    return this.#whileOpen(() => {
      this.startOffset = Math.max(this.startOffset, Math.min(offset, this.endOffset))
      if (this.startOffset === this.endOffset) this.#roll()
      this.#bases = this.#bases.slice(this.#bases.findLastIndex((base) => base <= this.startOffset))
      this.#batches = this.#between(this.#bases[0], this.endOffset)
    })
  }

  rewrite<E>(from: number, upTo: number, batches: Stream.Stream<Uint8Array, E>) {
    return Effect.flatMap(Stream.runCollect(Stream.map(batches, copyOf)), (kept) =>
      this.#whileOpen(() => {
        if (!this.#bases.includes(from)) return false
        this.#batches = [...this.#between(0, from), ...kept, ...this.#between(upTo, this.endOffset)]
        this.#bases = this.#bases.filter((base) => base <= from || base >= upTo)
        return true
      }))
  }

  markCleaned(cleaned: Cleaned) {
    return this.#whileOpen(() => void (this.cleaned = cleaned))
  }

  close() {
    this.isServing = false
    for (const listener of this.#listeners) listener()
  }

  #append(bytes: Uint8Array, leaderEpoch: number): number {
    viewOf(bytes).setBigInt64(AT.baseOffset, BigInt(this.endOffset))
    viewOf(bytes).setInt32(AT.leaderEpoch, leaderEpoch)
    const batch = copyOf(bytes)
    const { firstTimeMs, sizeBytes } = this.#summary(this.#bases[this.#bases.length - 1], this.endOffset)
    const { "segment.bytes": bytesMax, "segment.ms": ageMaxMs } = this.#settings()
    if (sizeBytes + bytes.length > bytesMax || batch.maxTimestamp - firstTimeMs > ageMaxMs) this.#roll()
    this.#batches.push(batch)
    this.#leaderEpoch = leaderEpoch
    this.endOffset = batch.endOffset
    for (const listener of this.#listeners) listener()
    return batch.baseOffset
  }

  #roll(): void {
    if (this.#bases.at(-1) !== this.endOffset) this.#bases.push(this.endOffset)
  }

  #between(from: number, upTo: number): Array<Batch> {
    return this.#batches.filter(({ baseOffset, endOffset }) => endOffset > from && baseOffset < upTo)
  }

  #summary(baseOffset: number, endOffset: number): SegmentSummary {
    const batches = this.#between(baseOffset, endOffset)
    const firstTimeMs = batches[0]?.maxTimestamp ?? -1
    return { baseOffset, endOffset, sizeBytes: sizeOf(batches), firstTimeMs, lastTimeMs: latestOf(batches) }
  }

  #whileOpen<A>(work: () => A): Effect.Effect<A, StorageError> {
    return Effect.suspend(() =>
      this.isServing
        ? Effect.sync(work)
        : Effect.fail(new StorageError({ reason: "Closed", message: "The partition is closed" }))
    )
  }
}

const OwnLogStore = Layer.effect(
  LogStore,
  Effect.gen(function*() {
    /** By topic id, and then by partition. */
    const logs = new Map<string, Map<number, ArrayLog>>()
    const prune = (keep: (topicId: string) => boolean) =>
      Effect.sync(() => {
        for (const [topicId, partitions] of logs) {
          if (keep(topicId)) continue
          logs.delete(topicId)
          for (const log of partitions.values()) log.close()
        }
      })
    yield* Effect.addFinalizer(() => prune(() => false))
    return LogStore.of({
      open: ({ index, topicId }, settings) =>
        Effect.sync(() => {
          const log = new ArrayLog(settings)
          logs.set(topicId, (logs.get(topicId) ?? new Map<number, ArrayLog>()).set(index, log))
          return log
        }),
      holds: ({ index, topicId }) => (logs.get(topicId)?.get(index)?.endOffset ?? 0) > 0,
      prune
    })
  })
)

const OwnCatalog = Layer.sync(Catalog, () => {
  const topics = new Map<string, CatalogTopic>()
  const overrides = new Map<string, Overrides>()
  const listeners: Array<(change: CatalogChange) => void> = []
  let producerIdsReserved = 0

  const apply = (change: CatalogChange): void => {
    if (change._tag === "PutTopic") topics.set(change.topic.id, change.topic)
    else if (change._tag === "DeleteTopic") topics.delete(change.id)
    else if (change._tag === "ReserveProducerIds") producerIdsReserved = Math.max(producerIdsReserved, change.upTo)
    else if (Object.keys(change.overrides).length === 0) overrides.delete(change.resource)
    else overrides.set(change.resource, change.overrides)
    for (const listener of listeners) listener(change)
  }

  return Catalog.of({
    clusterId: randomUUID().replaceAll("-", "").slice(0, 22),
    topics,
    overrides,
    get producerIdsReserved() {
      return producerIdsReserved
    },
    commit: (changes) => Effect.sync(() => changes.forEach(apply)),
    onChange: (listener) => void listeners.push(listener)
  })
})

export const OwnStorage: Layer.Layer<LogStore | Catalog> = Layer.merge(OwnLogStore, OwnCatalog)
