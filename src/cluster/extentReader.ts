/**
 * Reads a cluster's log: its latest batches from the tail in memory, and those before from their extents. Lookups share
 * statements, and neighbours in an object share downloads.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Request from "effect/Request"
import * as RequestResolver from "effect/RequestResolver"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { indexOf } from "../log/state/LogState.ts"
import type { ExtentRow } from "../schema/clusterRows.ts"
import * as Header from "../schema/records/BatchHeader.ts"
import { Database, failed, type ObjectStore, within } from "../services/clusterStorage.ts"
import { StorageError } from "../services/StorageError.ts"
import * as Sql from "./postgres/statements.ts"
import { type SharedSegment, unpack } from "./state/pack.ts"
import { type Tail, weightOf } from "./state/Tail.ts"

const READS_MAX = 32
const READ_BYTES_MAX = 2 ** 20
const READ_TIMEOUT_MS = 15_000
/** In one read. Each extent in an object may cost a download. */
const EXTENTS_MAX = { database: 1024, objects: 64 }
const DOWNLOADS_PER_READ_MAX = 16
/** Objects are downloaded in whole blocks. */
const BLOCK_BYTES = 256 * 1024

/** Once a read has found something, it looks in no more segments than this. */
const SEGMENTS_MAX = 16
const GATHER_BYTES_MAX = 8 * 2 ** 20

interface Lookup {
  readonly segment: string
  readonly usesObjects: boolean
  readonly from: number
  readonly bytesMax: number
  /** Passes over extents in which no batch reaches it. */
  readonly timestamp: number | undefined
}

class FindExtents extends Request.Class<{ readonly lookup: Lookup }, ReadonlyArray<ExtentRow>, StorageError> {}

/** The batches of the next extents, which may begin before `from`. Empty if the segment has no more. */
export type ReadExtents = (lookup: Lookup) => Effect.Effect<ReadonlyArray<Uint8Array>, StorageError>

interface Download {
  readonly fiber: Fiber.Fiber<Uint8Array | undefined, StorageError>
  weight: number
}

/** `get`, remembering the ranges that were asked for last. Effect's Cache counts entries, and these vary too much. */
const cachedGet = Effect.fnUntraced(function*(objects: ObjectStore, bytesMax: number) {
  const fork = yield* FiberSet.makeRuntime<never, Uint8Array | undefined, StorageError>()
  const downloads = new Map<string, Download>()
  let usedBytes = 0

  const forget = (key: string): void => {
    usedBytes -= downloads.get(key)?.weight ?? 0
    downloads.delete(key)
  }

  const start = (key: string, get: Effect.Effect<Uint8Array | undefined, StorageError>): Download => {
    // A small download may be a view of a larger buffer.
    const download = { fiber: fork(Effect.map(get, (bytes) => bytes && new Uint8Array(bytes))), weight: 0 }
    downloads.set(key, download)
    download.fiber.addObserver((exit) => {
      if (Exit.isFailure(exit) || exit.value === undefined) return forget(key)
      usedBytes += download.weight = weightOf(exit.value)
      for (const [oldest, { weight }] of downloads) {
        if (usedBytes <= bytesMax) break
        if (weight > 0) forget(oldest)
      }
    })
    return download
  }

  return (name: string, position: number, length: number) =>
    Effect.suspend(() => {
      const key = `${name} ${position} ${length}`
      return Fiber.join((downloads.get(key) ?? start(key, objects.get(name, position, length))).fiber)
    })
})

export const makeExtentReader = Effect.fnUntraced(function*(
  objects: ObjectStore | undefined,
  cacheBytes: number
): Effect.fn.Return<ReadExtents, never, Database | Scope.Scope> {
  const database = yield* Database
  const reads = Semaphore.makeUnsafe(READS_MAX)
  const get = objects && (yield* cachedGet(objects, cacheBytes))

  const resolver = RequestResolver.make<FindExtents>(Effect.fnUntraced(function*(entries) {
    const lookups = entries.map(({ request }, lookup) => ({
      ...request.lookup,
      lookup,
      extentsMax: request.lookup.usesObjects ? EXTENTS_MAX.objects : EXTENTS_MAX.database
    }))
    const rows = yield* database.run(Sql.findExtents, [lookups])
    entries.forEach((entry, index) => entry.completeUnsafe(Exit.succeed(rows.filter(({ lookup }) => lookup === index))))
  }))

  const bytesOf = Effect.fnUntraced(function*({ bytes, object, position, sizeBytes }: ExtentRow) {
    if (object === null) return bytes
    if (get === undefined) return yield* failed("These records are in an object store: restart this broker with it")
    const start = position - position % BLOCK_BYTES
    const blocks = yield* get(object, start, Math.ceil((position + sizeBytes) / BLOCK_BYTES) * BLOCK_BYTES - start)
    // A copy, so that a few bytes do not hold on to their blocks.
    return blocks?.slice(position - start, position - start + sizeBytes)
  })

  const read = Effect.fnUntraced(function*(wanted: Lookup) {
    const lookup = { ...wanted, bytesMax: Math.min(wanted.bytesMax, READ_BYTES_MAX) }
    const extents = yield* Effect.request(new FindExtents({ lookup }), resolver)
    const contents = yield* Effect.forEach(extents, bytesOf, { concurrency: DOWNLOADS_PER_READ_MAX })
    const runs: Array<ReadonlyArray<Uint8Array>> = []
    for (const [index, { endOffset, object }] of extents.entries()) {
      const batches = unpack(contents[index] ?? new Uint8Array(), endOffset)
      if (batches !== undefined) runs.push(batches)
      // What lies before damage can still be read.
      else if (index > 0) break
      else {
        const place = object === null ? "PostgreSQL" : `the object ${object}`
        const message = `The batches before offset ${endOffset} are damaged or missing in ${place}`
        return yield* new StorageError({ reason: "Damaged", message, resumeOffset: endOffset })
      }
    }
    return runs.flat()
  })

  return (lookup) => within(READ_TIMEOUT_MS, "Reading stored batches")(reads.withPermit(read(lookup)))
})

export interface Source {
  readonly segments: ReadonlyArray<SharedSegment>
  readonly tail: Tail
  readonly usesObjects: boolean
  readonly readExtents: ReadExtents
  /** Fails if the log is closed. */
  readonly check: Effect.Effect<void, StorageError>
}

interface Wanted {
  readonly from: number
  readonly upTo: number
  /** It stops at about this much, with at least one batch if there is one. */
  readonly bytesMax: number
  /** Only batches whose largest timestamp reaches this. */
  readonly timestamp?: number
}

/** Collects a log's batches for a read: from storage up to where the tail begins, and then from the tail. */
export const gather = Effect.fnUntraced(function*(
  { check, readExtents, segments, tail, usesObjects }: Source,
  { bytesMax, from, timestamp, upTo }: Wanted
): Effect.fn.Return<ReadonlyArray<Uint8Array>, StorageError> {
  const batches: Array<Uint8Array> = []
  let room = Math.max(1, Math.min(bytesMax, GATHER_BYTES_MAX))
  let offset = from
  const take = (batch: Uint8Array): void => {
    if (Header.lastOffset(batch) < offset) return
    offset = Header.lastOffset(batch) + 1
    if (Header.baseOffset(batch) >= upTo || Header.maxTimestamp(batch) < (timestamp ?? -Infinity)) return
    batches.push(batch)
    room -= batch.length
  }

  yield* check
  for (let lookups = 0; offset < upTo && room > 0;) {
    offset = Math.max(offset, segments[0].baseOffset)
    if (offset >= tail.from) {
      for (const batch of tail.onward(offset)) {
        if (offset >= upTo || room <= 0) break
        take(batch)
      }
      break
    }
    const segment = segments[indexOf(segments, offset)]
    const storedUpTo = Math.min(segment.endOffset, tail.from)
    if (segment.sizeBytes === 0 || segment.maxTimestamp < (timestamp ?? -Infinity)) {
      offset = storedUpTo
      continue
    }
    const lookup = { segment: segment.id, usesObjects, from: offset, bytesMax: room, timestamp }
    const found = yield* Effect.result(readExtents(lookup))
    yield* check
    // A segment that was dropped meanwhile may have been swept in part.
    if (!segments.includes(segment)) {
      if (batches.length > 0) break
      continue
    }
    if (Result.isFailure(found)) return batches.length > 0 ? batches : yield* found.failure
    if (found.success.length === 0) offset = storedUpTo
    found.success.forEach(take)
    if (batches.length > 0 && (offset < storedUpTo || ++lookups >= SEGMENTS_MAX)) break
  }
  // The last check may have come before this fiber was last put aside, and a closed log's tail is empty.
  yield* check
  return batches
})
