/** Runs a random workload once, and starts again from the disk as a crash at each of many moments would leave it. */
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { BatchWorkLive } from "../../src/layers/BatchWorkLive.ts"
import { compact } from "../../src/log/compact.ts"
import { ProducerState } from "../../src/log/state/ProducerState.ts"
import { defaultTopicSettings } from "../../src/schema/settings/TopicSettings.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

const { keyOf, range } = S
/** Raise it to search further: `CRASH_SEEDS=200 npx vitest run test/log/crashes`. */
const SEEDS = range(Number(process.env.CRASH_SEEDS ?? 1), 1)
const SETTINGS = { "segment.bytes": 2500, "index.interval.bytes": 300 }
const PARTITIONS = range(3)

const compactAll = (log, nowMs) =>
  compact(
    { log, producers: new ProducerState(), stableOffset: log.highWatermark },
    {
      dirty: {
        from: log.cleaned.upTo,
        upTo: log.segments.findLast((s) => s.baseOffset <= log.highWatermark).baseOffset
      },
      settings: { ...defaultTopicSettings, "segment.bytes": 6000, "delete.retention.ms": 0 },
      nowMs,
      keyBytesMax: 2 ** 20,
      producersLastOffsets: new Set()
    }
  ).pipe(Effect.provide(BatchWorkLive))

const tableOf = (records) =>
  Object.fromEntries([...new Map(records.map(({ key, value }) => [key, value]))].filter(([, value]) => value !== null))

/** Partition 0 is only appended to, 1 loses its front, and 2 is compacted. `written` is every record, by partition. */
const workload = Effect.fnUntraced(function*(storage, logs, written, promised, random, rounds) {
  const below = (count) => Math.floor(random() * count)
  const produce = Effect.fnUntraced(function*(log, index) {
    for (const _ of range(rounds)) {
      const [key, value] = [`k${below(8)}`, random() < 0.15 ? null : String(random()).padEnd(below(700))]
      written[index][log.endOffset] = { offset: log.endOffset, key, value }
      const end = (yield* log.append(S.keyedBatch([[key, value]]), 0)) + 1
      if (random() < 0.3) continue
      yield* log.committed(end)
      promised.ends[index] = Math.max(promised.ends[index], end)
      if (random() < 0.1) yield* log.saveSnapshot({ offset: end, bytes: Buffer.from(String(value)) })
    }
  })
  const now = (step) => Effect.andThen(Effect.forEach(range(below(40)), () => Effect.yieldNow), step)
  const repeat = (step) => Effect.forEach(range(rounds / 8), (turn) => now(Effect.suspend(() => step(turn))))
  yield* Effect.all([
    ...logs.map(produce),
    repeat(() => TestClock.adjust(1500)),
    repeat((turn) => compactAll(logs[2], turn)),
    repeat(() =>
      Effect.map(logs[1].deleteBefore(below(logs[1].endOffset + 9)), () => promised.start = logs[1].startOffset)
    ),
    repeat(() => {
      const upTo = promised.producerIds + 1
      return Effect.map(
        storage.catalog.commit([{ _tag: "ReserveProducerIds", upTo }]),
        () => promised.producerIds = upTo
      )
    })
  ], { concurrency: "unbounded" })
})

const restart = Effect.fnUntraced(function*(disk, sync) {
  const storage = yield* S.start(S.onFakeDisk(disk, { sync, openFilesMax: 6 }))
  const logs = yield* Effect.forEach(PARTITIONS, (index) => storage.open(keyOf("t", index), SETTINGS))
  return { storage, logs }
})

const check = Effect.fnUntraced(function*({ logs, storage }, written, promised) {
  assert.deepEqual(storage.logged.filter((line) => line.startsWith("Error")), [])
  assert.isAtLeast(storage.catalog.producerIdsReserved, promised.producerIds)
  assert.isAtLeast(logs[1].startOffset, promised.start)
  for (const [index, log] of logs.entries()) {
    assert.isAtLeast(log.endOffset, promised.ends[index])
    assert.equal(log.highWatermark, log.endOffset)
    const records = yield* S.recordsOf(log)
    const expected = written[index].slice(log.startOffset, log.endOffset)
    if (index !== 1) assert.equal(log.startOffset, 0)
    assert.deepEqual(records, index === 2 ? records.map(({ offset }) => written[2][offset]) : expected)
    assert.deepEqual(tableOf(records), tableOf(expected))
    const snapshot = yield* log.loadSnapshot
    if (snapshot) {
      assert.equal(Buffer.from(snapshot.bytes).toString(), String(written[index][snapshot.offset - 1].value))
    }
  }
})

/** Yields what a crash would have left at some of the disk's steps, with what had been promised by then. */
const run = Effect.fnUntraced(function*(disk, from, { crash, random, rounds, share, sync }) {
  const [written, promised] = structuredClone([from.written, from.promised])
  const crashes = []
  disk.onStep = () => {
    if (random() < share) crashes.push({ disk: crash(disk), written, promised: structuredClone(promised) })
  }
  const started = yield* restart(disk, sync)
  yield* check(started, written, promised)
  // Consumers may have seen all that came back.
  promised.ends = started.logs.map((log) => log.highWatermark)
  started.logs.forEach((log, index) => log.onChange(() => promised.ends[index] = log.highWatermark))
  const earlier = structuredClone(written)
  for (const taken of crashes) taken.written = earlier
  yield* workload(started.storage, started.logs, written, promised, random, rounds)
  yield* started.storage.stop
  assert.equal(disk.descriptors.size, 0)
  return crashes
}, Effect.scoped)

const NOTHING = { written: [[], [], []], promised: { ends: [0, 0, 0], start: 0, producerIds: 0 } }

const verify = (crash, sync) =>
  Effect.scoped(Effect.flatMap(restart(crash.disk, sync), (started) => check(started, crash.written, crash.promised)))

it.effect.each(SEEDS)(
  "nothing committed is lost to a power cut, nor to a second crash after it (seed %i)",
  (seed) =>
    Effect.gen(function*() {
      const random = S.seeded(seed)
      const crash = (disk) => random() < 0.7 ? disk.afterPowerCut(random) : disk.afterKill()
      const first = yield* run(new FakeDisk(), NOTHING, { crash, random, rounds: 48, share: 0.1, sync: true })
      assert.isAbove(first.length, 50)
      for (const [index, crashed] of first.entries()) {
        if (index % 25 !== 24) yield* verify(crashed, true)
        else {
          const second = yield* run(crashed.disk, crashed, { crash, random, rounds: 8, share: 0.05, sync: true })
          for (const again of second) yield* verify(again, true)
        }
      }
    })
)

it.effect.each(SEEDS)(
  "nothing committed is lost to a power cut at any step of a folder's life (seed %i)",
  (seed) =>
    Effect.gen(function*() {
      const random = S.seeded(seed)
      const options = { crash: (disk) => disk.afterPowerCut(random), random, rounds: 16, share: 1, sync: true }
      const crashes = yield* run(new FakeDisk(), NOTHING, options)
      assert.isAbove(crashes.length, 200)
      for (const crashed of crashes) yield* verify(crashed, true)
    })
)

it.effect.each(SEEDS)("without syncs, nothing written is lost to a kill (seed %i)", (seed) =>
  Effect.gen(function*() {
    const options = { crash: (disk) => disk.afterKill(), random: S.seeded(seed), rounds: 48, share: 0.1, sync: false }
    const crashes = yield* run(new FakeDisk(), NOTHING, options)
    assert.isAbove(crashes.length, 10)
    for (const crashed of crashes) yield* verify(crashed, false)
  }))

it.effect.each(SEEDS)(
  "a crash at any step of a compaction keeps every key's latest value (seed %i)",
  (seed) =>
    Effect.gen(function*() {
      const [disk, random] = [new FakeDisk(), S.seeded(seed)]
      const { logs: [, , log] } = yield* restart(disk, false)
      const records = range(40).map((offset) => ({
        offset,
        key: `k${Math.floor(random() * 9)}`,
        value: random() < 0.2 ? null : String(offset).padEnd(300)
      }))
      yield* S.write(log, records.map(({ key, value }) => S.keyedBatch([[key, value]])))
      yield* TestClock.adjust(2000)
      yield* log.checkpoint
      const crashes = []
      disk.onStep = () => crashes.push(disk.afterPowerCut(random))
      for (const nowMs of [0, 1]) yield* compactAll(log, nowMs)
      disk.onStep = () => {}
      assert.isBelow((yield* S.recordsOf(log)).length, 20)

      for (const crashed of crashes) {
        const promised = { ...NOTHING.promised, ends: [0, 0, 40] }
        yield* verify({ disk: crashed, written: [[], [], records], promised }, false)
        assert.deepEqual(crashed.list("/data/t-2").filter((name) => /\.(tmp|swap)$/.test(name)), [])
      }
    })
)
