import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { mkdtempSync, readSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { DiskStorage, StorageOnDisk } from "../../src/layers/DiskStorage.ts"
import * as Header from "../../src/schema/records/BatchHeader.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { readRecords } from "../../src/schema/records/readRecords.ts"
import { defaultTopicSettings } from "../../src/schema/settings/TopicSettings.ts"
import { Catalog } from "../../src/services/Catalog.ts"
import { LogStore } from "../../src/services/LogStore.ts"
import { Supervision } from "../../src/services/Supervision.ts"
import { loggingTo } from "../support/logger.ts"

export const seeded = (seed) => () => {
  seed = Math.imul(seed ^ seed >>> 15, 0x2c1b3c6d) + 0x9e3779b9 | 0
  return (Math.imul(seed ^ seed >>> 13, 0x297a2d39) >>> 0) / 2 ** 32
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index)

const bytesOf = (text) => text === null ? null : Buffer.from(text)
const textOf = (bytes) => bytes === null ? null : Buffer.from(bytes).toString()

export const batchOf = (values, timestamp = 1000) =>
  buildBatch(values.map((value) => ({ timestamp, key: null, value: bytesOf(value) })))

export const keyedBatch = (pairs, timestamp = 1000, options = {}) =>
  buildBatch(pairs.map(([key, value]) => ({ timestamp, key: bytesOf(key), value: bytesOf(value) })), options)

export const keyOf = (topic = "t", index = 0, topicId = `id-${topic}`) => ({ topic, topicId, index })

export const temporaryFolder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "effect-broker-"))),
  (path) => Effect.sync(() => rmSync(path, { recursive: true }))
)

const OPTIONS = { directory: "/data", nodeId: 1, sync: true, openFilesMax: 16 }

export const onFakeDisk = (disk, options = {}) => Layer.provide(StorageOnDisk({ ...OPTIONS, ...options }), disk.layer)
export const onRealDisk = (directory, options = {}) => DiskStorage({ ...OPTIONS, directory, ...options })

/** A loop that dies fails the test, when its Scope closes. */
const StrictSupervision = Layer.succeed(Supervision, {
  failure: Effect.never,
  supervise: (_name, loop) =>
    Effect.gen(function*() {
      let defect
      yield* Effect.addFinalizer(() => defect === undefined ? Effect.void : Effect.die(defect))
      yield* Effect.forkScoped(Effect.tapDefect(loop, (cause) => Effect.sync(() => defect = cause)))
    })
})

/** Builds a storage Layer, which lasts until `stop` or the end of the test. What it logs is kept in `logged`. */
export const start = Effect.fnUntraced(function*(layer) {
  const logged = []
  const logger = loggingTo(logged, ({ logLevel, message }) => `${logLevel}: ${String(message)}`)
  const scope = yield* Scope.fork(yield* Effect.scope)
  const stop = Scope.close(scope, Exit.void)
  const built = Layer.buildWithScope(Layer.provide(layer, [StrictSupervision, logger]), scope)
  const context = yield* Effect.onError(built, () => stop)
  const store = Context.get(context, LogStore)
  const open = (key = keyOf(), settings = {}) => {
    const all = { ...defaultTopicSettings, ...settings }
    return Effect.provide(store.open(key, () => all), logger)
  }
  const logging = Effect.provide(logger)
  return { context, store, catalog: Context.get(context, Catalog), open, stop, logged, logging }
})

/** Appends each batch, and waits for the commit of all. */
export const write = Effect.fnUntraced(function*(log, batches) {
  for (const batch of batches) yield* log.append(batch, 0)
  yield* log.committed(log.endOffset)
})

/** One batch of one record for each number, with that number as its value. */
export const numbered = (numbers, padding = 0) =>
  numbers.map((number) => batchOf([String(number).padEnd(padding)], 1000 + number))

export const recordsOf = Effect.fnUntraced(function*(log, from = log.startOffset) {
  const records = []
  for (let batches, next = from; (batches = yield* log.readBatches(next, 1 << 16)).length > 0;) {
    for (const { key, offset, value } of batches.flatMap(readRecords)) {
      if (offset >= from) records.push({ offset, key: textOf(key), value: textOf(value) })
    }
    next = Header.lastOffset(batches.at(-1)) + 1
  }
  return records
})

export const numbersOf = (log, from) => Effect.map(recordsOf(log, from), (all) => all.map(({ value }) => Number(value)))

const readRealRange = ({ byteLength, fd, position }) => {
  const bytes = Buffer.alloc(byteLength)
  return bytes.subarray(0, readSync(fd, bytes, 0, byteLength, position))
}

/** What a socket would receive. */
export const sent = (slices, readRange = readRealRange) =>
  Buffer.concat(slices.map((slice) => slice instanceof Uint8Array ? slice : readRange(slice)))

export const everything = (log) => ({
  from: log.startOffset,
  upTo: log.highWatermark,
  bytesMax: 2 ** 30,
  wholeFirstBatch: true
})

export const reasonOf = (effect) => Effect.map(Effect.flip(effect), ({ reason }) => reason)

/** Lets other fibers run until `isDone`. It does not move the clock. */
export const until = Effect.fnUntraced(function*(isDone) {
  for (const giveUpAt = Date.now() + 20_000; !isDone();) {
    if (Date.now() > giveUpAt) throw new Error(`Never came true: ${isDone}`)
    yield* Effect.yieldNow
  }
})

/** Enough turns for anything on the fake disk or in memory that is going to happen by itself. */
export const settle = Effect.forEach(range(300), () => Effect.yieldNow, { discard: true })
