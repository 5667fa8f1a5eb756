/** A LogStore and a Catalog that live in memory. An append is committed at once. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { catalogOf, newClusterId } from "../log/catalogOf.ts"
import { MemoryBytes } from "../log/MemoryLog.ts"
import { Segment } from "../log/Segment.ts"
import { NEW_BOUNDS, SegmentedLog } from "../log/SegmentedLog.ts"
import { CatalogState } from "../log/state/CatalogState.ts"
import { forEachInTurns } from "../runtime/turns.ts"
import type { TopicSettings } from "../schema/settings/TopicSettings.ts"
import { Catalog } from "../services/Catalog.ts"
import { LogStore, type PartitionKey, type Snapshot } from "../services/LogStore.ts"
import { StorageError } from "../services/StorageError.ts"

export interface MemoryStorageOptions {
  /** The most that all partitions' batches may add up to. */
  readonly bytesMax: number
  readonly clusterId?: string | undefined
}

const ERASE_COST = 30

interface Budget {
  usedBytes: number
  readonly reserve: (sizeBytes: number) => void
}

const makeBudget = (bytesMax: number): Budget => {
  const budget: Budget = {
    usedBytes: 0,
    reserve: (sizeBytes) => {
      if (budget.usedBytes + sizeBytes > bytesMax) {
        throw new StorageError({
          reason: "Failed",
          message: `Memory storage is at its limit of ${bytesMax} bytes: delete records, raise the limit, or use a disk`
        })
      }
      budget.usedBytes += sizeBytes
    }
  }
  return budget
}

class MemoryLog extends SegmentedLog<Segment> {
  private readonly budget: Budget
  private snapshot: Snapshot | undefined

  /** It takes over what `former` held when its store closed. */
  constructor(
    key: PartitionKey,
    settings: () => TopicSettings,
    clock: Clock.Clock,
    budget: Budget,
    former?: MemoryLog
  ) {
    const segments = former?.segments.slice() ?? [new Segment(0, new MemoryBytes(budget.reserve))]
    super(key, settings, clock, segments, former?.bounds ?? NEW_BOUNDS)
    this.budget = budget
    this.snapshot = former?.snapshot
  }

  get loadSnapshot(): Effect.Effect<Snapshot | undefined, StorageError> {
    return this.whileOpen(() => this.snapshot)
  }

  saveSnapshot({ bytes, offset }: Snapshot): Effect.Effect<void, StorageError> {
    return this.whileOpen(() => {
      if (offset <= this.endOffset) this.snapshot = { offset, bytes: Uint8Array.from(bytes) }
    })
  }

  close(): void {
    this.stop(this.error("Closed", "is closed"))
  }

  erase(): void {
    this.budget.usedBytes -= this.sizeBytes
    this.segments.splice(0, this.segments.length, this.nextSegment(this.endOffset))
    this.close()
  }

  protected nextSegment(baseOffset: number): Segment {
    return new Segment(baseOffset, new MemoryBytes(this.budget.reserve))
  }

  protected written(): void {
    this.commitUpTo(this.endOffset)
  }

  protected storeBounds(): Effect.Effect<void> {
    return Effect.void
  }

  protected discard(segments: ReadonlyArray<Segment>): Effect.Effect<void> {
    return Effect.sync(() => segments.forEach((segment) => this.budget.usedBytes -= segment.sizeBytes))
  }

  /** A draft is not charged until it is installed, so that compaction can make room in a full store. */
  protected draft(baseOffset: number): Effect.Effect<Segment, never, Scope.Scope> {
    return Effect.sync(() => new Segment(baseOffset, new MemoryBytes(() => {})))
  }

  protected install(
    draft: Segment,
    replaced: ReadonlyArray<Segment>,
    swap: () => void
  ): Effect.Effect<void, StorageError> {
    const swapped = this.whileOpen(() => {
      swap()
      this.budget.usedBytes += draft.sizeBytes
    })
    return Effect.andThen(swapped, this.discard(replaced))
  }
}

/** All that the store holds. It is filled in by the first Layer that uses it. */
export interface Contents {
  readonly logs: Map<string, MemoryLog>
  readonly catalog: CatalogState
  budget?: Budget
  clusterId?: string
}

export const newContents = (): Contents => ({ logs: new Map(), catalog: new CatalogState() })

/** Contents that outlive the Layer, as a folder would, for the next one to open. Without them, the data ends with it. */
export const KeptContents: Context.Reference<Contents | undefined> = Context.Reference<Contents | undefined>(
  "effect-broker/KeptContents",
  { defaultValue: () => undefined }
)

export const MemoryStorage = (options: MemoryStorageOptions): Layer.Layer<LogStore | Catalog> =>
  Layer.effectContext(Effect.gen(function*() {
    const clock = yield* Clock.Clock
    const kept = yield* KeptContents
    const contents = kept ?? newContents()
    const { logs } = contents
    const budget = contents.budget ??= makeBudget(options.bytesMax)
    const clusterId = contents.clusterId ??= options.clusterId ?? (yield* newClusterId)
    const nameOf = ({ index, topicId }: PartitionKey) => `${topicId}/${index}`

    const open = (key: PartitionKey, settings: () => TopicSettings) =>
      Effect.sync(() => {
        const log = new MemoryLog(key, settings, clock, budget, logs.get(nameOf(key)))
        logs.set(nameOf(key), log)
        return log
      })

    const holds = (key: PartitionKey) => (logs.get(nameOf(key))?.endOffset ?? 0) > 0

    const prune = (keep: (topicId: string) => boolean) =>
      Effect.suspend(() => {
        const unwanted = [...logs.values()].filter(({ key }) => !keep(key.topicId))
        for (const { key } of unwanted) logs.delete(nameOf(key))
        return Effect.asVoid(forEachInTurns(unwanted, (log) => Effect.sync(() => log.erase()), ERASE_COST))
      })

    yield* Effect.addFinalizer(() =>
      kept === undefined ? prune(() => false) : Effect.sync(() => logs.forEach((log) => log.close()))
    )
    const catalog = catalogOf(clusterId, contents.catalog, () => Effect.void)
    return Context.make(LogStore, { open, holds, prune }).pipe(Context.add(Catalog, catalog))
  }))
