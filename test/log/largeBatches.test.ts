/** Work on a large batch must let the main thread go on. It is counted in turns of the event loop, not in time. */
import { assert, it, layer } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { CodecId } from "../../src/compression/Compression.ts"
import { BatchWorkLive, IN_PLACE_BYTES_MAX } from "../../src/layers/BatchWorkLive.ts"
import { MemoryStorage } from "../../src/layers/MemoryStorage.ts"
import { compact } from "../../src/log/compact.ts"
import { ProducerState } from "../../src/log/state/ProducerState.ts"
import { makeFindByTime } from "../../src/log/walkRecords.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { defaultTopicSettings } from "../../src/schema/settings/TopicSettings.ts"
import { BatchWork } from "../../src/services/BatchWork.ts"
import * as S from "./support.ts"

const turnsDuring = Effect.fnUntraced(function*(work) {
  const fiber = yield* Effect.forkChild(work, { startImmediately: true })
  let turns = 0
  for (; fiber.pollUnsafe() === undefined; turns++) yield* Effect.yieldNow
  return { turns, result: yield* Fiber.join(fiber) }
})

const large = (letter, codec) => S.keyedBatch([["key", letter.repeat(IN_PLACE_BYTES_MAX + 1)]], 0, { codec })
// An uncompressed batch expands by nothing.
const recode = (batch, codec) =>
  BatchWork.use((work) => work.run({ _tag: "Recode", batch, codecId: CodecId[codec] }, 0))

layer(BatchWorkLive)((it) => {
  it.effect.each(["gzip", "snappy", "lz4", "zstd"])(
    "is compressed and expanded on another thread: %s",
    (codec) =>
      Effect.gen(function*() {
        const packed = yield* turnsDuring(recode(large("a"), codec))
        const unpacked = yield* turnsDuring((yield* BatchWork).expand(packed.result))
        assert.equal(Buffer.compare(packed.result, large("a", codec)), 0)
        assert.equal(Buffer.compare(unpacked.result, large("a")), 0)
        assert.isAbove(Math.min(packed.turns, unpacked.turns), 0)
      })
  )

  it.effect("a job that is given up does not answer the next", () =>
    Effect.gen(function*() {
      yield* Fiber.interrupt(yield* Effect.forkChild(recode(large("a"), "gzip"), { startImmediately: true }))
      assert.equal(Buffer.compare(yield* recode(large("b"), "gzip"), large("b", "gzip")), 0)
    }))
})

it.effect("a search by time steps through a batch of very many records", () =>
  Effect.gen(function*() {
    const log = yield* (yield* S.start(MemoryStorage({ bytesMax: 2 ** 24 }))).open()
    const COUNT = 50_000
    yield* S.write(log, [buildBatch(S.range(COUNT).map((timestamp) => ({ timestamp, key: null, value: null })))])
    const { result, turns } = yield* turnsDuring((yield* makeFindByTime)(log, COUNT - 1))
    assert.deepEqual(result, { offset: COUNT - 1, timestamp: COUNT - 1 })
    assert.isAbove(turns, COUNT / 2048)
  }).pipe(Effect.provide(BatchWorkLive)))

it.effect("compaction steps through a small batch of very many records", () =>
  Effect.gen(function*() {
    const log = yield* (yield* S.start(MemoryStorage({ bytesMax: 2 ** 24 }))).open()
    const COUNT = 50_000
    yield* S.write(log, [S.keyedBatch(S.range(COUNT).map((n) => [`${n % 2}`, "v"]), 0, { codec: "zstd" })])
    yield* log.roll
    // Waiting for the worker takes turns too, so only those between its answers are counted.
    const work = yield* BatchWork
    let waitingTurns = 0
    const counted = (call) => (...args) =>
      Effect.map(turnsDuring(call(...args)), ({ result, turns }) => (waitingTurns += turns, result))
    const pass = {
      dirty: { from: 0, upTo: COUNT },
      settings: defaultTopicSettings,
      nowMs: 0,
      keyBytesMax: 1000,
      producersLastOffsets: new Set()
    }
    const { turns } = yield* turnsDuring(
      Effect.provideService(compact({ log, producers: new ProducerState() }, pass), BatchWork, {
        run: counted(work.run),
        expand: counted(work.expand)
      })
    )
    assert.isAbove(turns - waitingTurns, 2 * COUNT / 2048)
    assert.deepEqual((yield* S.recordsOf(log)).map(({ offset }) => offset), [COUNT - 2, COUNT - 1])
  }).pipe(Effect.provide(BatchWorkLive)))
