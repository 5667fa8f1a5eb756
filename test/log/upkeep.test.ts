/** Retention and compaction in a whole broker, on TestClock. */
import { assert, describe, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { makeCalendar } from "../../src/testing/Calendar.ts"
import { startBroker } from "../support/broker.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

const { range } = S
const PAUSE_MS = 1000
const HOUR_MS = 3_600_000
const COMPACT = { "cleanup.policy": "compact" }

const pass = (ms) => Effect.all([S.settle, TestClock.adjust(ms), S.settle])

const startTopic = Effect.fnUntraced(function*(overrides, settings = {}, disk = new FakeDisk()) {
  const pauses = { "log.retention.check.interval.ms": PAUSE_MS, "log.cleaner.backoff.ms": PAUSE_MS }
  const { topics } = yield* startBroker({ ...pauses, ...settings }, S.onFakeDisk(disk))
  if (!topics.byName.has("t")) yield* topics.create({ name: "t", partitionCount: 1, overrides })
  const topic = topics.byName.get("t")
  const [partition] = topic.partitions
  const log = yield* partition.log

  /** One batch, stamped with the present. A record is "key=value", or just "key" for a tombstone. */
  const send = Effect.fnUntraced(function*(text, options = {}) {
    const pairs = text.split(" ").map((record) => [record.split("=")[0], record.split("=")[1] ?? null])
    const appended = yield* partition.append(S.keyedBatch(pairs, yield* Clock.currentTimeMillis, options))
    return yield* Effect.as(partition.committed(appended), appended)
  })
  return {
    disk,
    log,
    send,
    /** Each text becomes a closed segment. */
    segments: (...texts) => Effect.forEach(texts, (text) => Effect.andThen(send(text), log.roll)),
    alter: (more) => topics.update(topic, () => Effect.succeed({ overrides: { ...overrides, ...more } })),
    holds: (expected) =>
      Effect.map(S.recordsOf(log), (records) => {
        const shown = records.map(({ key, offset, value }) => `${offset}:${key}${value === null ? "" : `=${value}`}`)
        assert.equal(shown.join(" "), expected)
      })
  }
})

describe("retention", () => {
  it.effect("deletes each segment once its newest record is older than retention.ms, the last one too", () =>
    Effect.gen(function*() {
      const { disk, holds, log, segments, send } = yield* startTopic({ "retention.ms": "10000" })
      yield* send("a=1")
      yield* pass(2000)
      yield* segments("b=1")
      yield* pass(5000)
      yield* send("c=1")
      yield* pass(5000)
      yield* holds("0:a=1 1:b=1 2:c=1")
      yield* pass(1)
      yield* holds("2:c=1")
      yield* pass(5000)
      assert.deepEqual([log.startOffset, log.endOffset], [3, 3])
      assert.deepEqual(disk.list("/data/t-0").filter((name) => /^\d/.test(name)), [])
      yield* send("d=1")
      yield* holds("3:d=1")
    }))

  it.effect("follows a date that jumps ahead, as after a suspend, within its interval", () =>
    Effect.gen(function*() {
      const calendar = makeCalendar(yield* Clock.Clock)
      const { holds, send } = yield* startTopic({ "retention.ms": String(HOUR_MS) }).pipe(
        Effect.provideService(Clock.Clock, calendar.clock)
      )
      yield* send("a=1")
      yield* pass(5 * PAUSE_MS)
      yield* holds("0:a=1")
      calendar.skip(48 * HOUR_MS)
      yield* pass(PAUSE_MS)
      yield* holds("")
    }))

  it.effect("wakes only so often in years that a test skips", () =>
    Effect.gen(function*() {
      const clock = yield* Clock.Clock
      let sleeps = 0
      const counting = Object.assign(Object.create(makeCalendar(clock).clock), {
        sleep: (duration) => Effect.suspend(() => (sleeps++, clock.sleep(duration)))
      })
      const { holds, send } = yield* startTopic({ "retention.ms": String(100_000 * HOUR_MS) }).pipe(
        Effect.provideService(Clock.Clock, counting)
      )
      yield* send("a=1")
      yield* pass(100_000 * HOUR_MS + 1)
      yield* holds("")
      assert.isBelow(sleeps, 500)
    }))

  it.effect("keeps at least retention.bytes, and looks no sooner than its interval", () =>
    Effect.gen(function*() {
      const twoBatches = 2 * S.keyedBatch([["a", "1"]]).length
      const { holds, segments } = yield* startTopic({ "retention.bytes": String(twoBatches - 1) })
      yield* segments("a=1", "b=1", "c=1", "d=1")
      yield* pass(PAUSE_MS - 1)
      yield* holds("0:a=1 1:b=1 2:c=1 3:d=1")
      yield* pass(1)
      yield* holds("2:c=1 3:d=1")
    }))

  it.effect("keeps everything at -1, and follows a change of the setting", () =>
    Effect.gen(function*() {
      const { alter, holds, segments } = yield* startTopic({ "retention.ms": "-1" })
      yield* segments("a=1")
      yield* pass(100_000 * HOUR_MS)
      yield* holds("0:a=1")
      yield* alter({ "retention.ms": "1" })
      yield* pass(PAUSE_MS)
      yield* holds("")
    }))

  it.effect("has old records to delete in a busy topic, since segments roll by segment.ms", () =>
    Effect.gen(function*() {
      const { holds, send } = yield* startTopic({ "retention.ms": "10000", "segment.ms": "5000" })
      for (const key of "abcde") yield* Effect.andThen(send(`${key}=1`), pass(3000))
      yield* holds("2:c=1 3:d=1 4:e=1")
    }))

  it.effect("makes room on a full disk", () =>
    Effect.gen(function*() {
      const { disk, holds, segments, send } = yield* startTopic({ "retention.ms": "5000" })
      yield* segments(`a=${"x".repeat(50_000)}`)
      disk.capacityBytes = disk.usedBytes
      yield* Effect.flip(send("b=1"))
      yield* pass(5001)
      yield* send("b=1")
      yield* holds("1:b=1")
    }))
})

describe("compaction", () => {
  it.effect.each(["uncompressed", "gzip", "snappy", "lz4", "zstd"])(
    "keeps each key's latest record at its offset, and leaves the active segment alone: %s",
    (codec) =>
      Effect.gen(function*() {
        const { holds, log, send } = yield* startTopic(COMPACT)
        for (const text of ["a=1 b=1 c=1", "a=2", "b=2 a=3"]) yield* Effect.andThen(send(text, { codec }), log.roll)
        yield* send("c=2 c=3")
        yield* pass(PAUSE_MS)
        yield* holds("2:c=1 4:b=2 5:a=3 6:c=2 7:c=3")
        assert.deepEqual(log.segments.map(({ baseOffset }) => baseOffset), [0, 6])
      })
  )

  it.effect("keeps a tombstone for delete.retention.ms from the pass that met it, across a restart", () =>
    Effect.gen(function*() {
      const first = yield* startTopic({ ...COMPACT, "delete.retention.ms": "60000" })
      yield* first.segments("a=1 b=1", "a c=1")
      yield* pass(PAUSE_MS)
      yield* first.holds("1:b=1 2:a 3:c=1")
      const { holds } = yield* startTopic({}, {}, first.disk.afterPowerCut(S.seeded(1)))
      yield* pass(59_999)
      yield* holds("1:b=1 2:a 3:c=1")
      yield* pass(1)
      yield* holds("1:b=1 3:c=1")
    }))

  it.effect("waits for min.compaction.lag.ms", () =>
    Effect.gen(function*() {
      const { holds, segments } = yield* startTopic({ ...COMPACT, "min.compaction.lag.ms": "60000" })
      yield* segments("a=1", "a=2")
      yield* pass(30_000)
      yield* segments("a=3")
      yield* pass(29_999)
      yield* holds("0:a=1 1:a=2 2:a=3")
      yield* pass(1)
      yield* holds("1:a=2 2:a=3")
    }))

  it.effect("reaches the active segment after max.compaction.lag.ms, whatever the dirty ratio", () =>
    Effect.gen(function*() {
      const overrides = { ...COMPACT, "max.compaction.lag.ms": "60000", "min.cleanable.dirty.ratio": "1" }
      const { holds, send } = yield* startTopic(overrides)
      yield* send("a=1 a=2")
      yield* pass(59_999)
      yield* holds("0:a=1 1:a=2")
      yield* pass(1)
      yield* holds("1:a=2")
    }))

  it.effect("waits until the dirty share is over min.cleanable.dirty.ratio", () =>
    Effect.gen(function*() {
      const { holds, segments, send } = yield* startTopic(COMPACT)
      yield* segments("a=1", "b=1")
      yield* pass(PAUSE_MS)
      yield* segments("a=2", "a=3")
      yield* pass(HOUR_MS)
      yield* holds("0:a=1 1:b=1 2:a=2 3:a=3")
      yield* segments("a=4")
      yield* send("c=1")
      yield* pass(PAUSE_MS)
      yield* holds("1:b=1 4:a=4 5:c=1")
    }))

  it.effect("leaves log.cleaner.backoff.ms between rounds", () =>
    Effect.gen(function*() {
      const { holds, segments } = yield* startTopic(COMPACT, { "log.cleaner.backoff.ms": 20_000 })
      yield* pass(20_000)
      yield* segments("a=1", "a=2")
      yield* pass(19_999)
      yield* holds("0:a=1 1:a=2")
      yield* pass(1)
      yield* holds("1:a=2")
    }))

  it.effect.each([
    ["delete", true, "0:a=1 1:a=2", ""],
    ["compact", true, "1:a=2", "1:a=2"],
    ["compact,delete", true, "1:a=2", ""],
    ["compact", false, "0:a=1 1:a=2", "0:a=1 1:a=2"]
  ])(
    "and retention follow cleanup.policy and log.cleaner.enable: %s",
    ([policy, isEnabled, soon, later]) =>
      Effect.gen(function*() {
        const overrides = { "cleanup.policy": policy, "retention.ms": "60000" }
        const { holds, segments } = yield* startTopic(overrides, { "log.cleaner.enable": isEnabled })
        yield* segments("a=1", "a=2")
        yield* pass(PAUSE_MS)
        yield* holds(soon)
        yield* pass(60_000)
        yield* holds(later)
      })
  )

  it.effect("empties a segment, which retention then judges by the next, also after a restart", () =>
    Effect.gen(function*() {
      const overrides = {
        "cleanup.policy": "compact,delete",
        "retention.ms": "60000",
        "segment.bytes": String(2 ** 20)
      }
      const large = `a=${"x".repeat(600_000)}`
      const first = yield* startTopic(overrides)
      yield* pass(HOUR_MS)
      yield* first.segments(large, large)
      yield* pass(PAUSE_MS)
      yield* S.until(() => first.log.cleaned.upTo === 2)
      yield* Effect.all([pass(PAUSE_MS), pass(PAUSE_MS)])
      assert.deepEqual([first.log.startOffset, first.log.segments[0].sizeBytes], [0, 0])
      const { log } = yield* startTopic({}, {}, first.disk.afterPowerCut(S.seeded(1)))
      yield* pass(60_000 - 3 * PAUSE_MS)
      assert.equal(log.startOffset, 0)
      yield* pass(1)
      assert.equal(log.startOffset, 2)
    }))

  it.effect("takes several passes over more keys than its memory holds, even in one batch", () =>
    Effect.gen(function*() {
      const overrides = { ...COMPACT, "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0" }
      const { holds, log, segments } = yield* startTopic(overrides, { "log.cleaner.dedupe.buffer.size": 200 })
      yield* segments("a=1 a b=1 c=1 d=1 e=1 b=2 f=1 c d=2")
      yield* pass(PAUSE_MS)
      assert.equal(log.cleaned.upTo, 4)
      for (const _ of range(4)) yield* pass(PAUSE_MS)
      yield* holds("5:e=1 6:b=2 7:f=1 9:d=2")
    }))

  it.effect("never compacts damage away", () =>
    Effect.gen(function*() {
      const { disk, segments } = yield* startTopic(COMPACT)
      yield* segments("a=1", "a=2")
      const path = `/data/t-0/${"0".repeat(20)}.log`
      disk.damage(path, (bytes) => void (bytes[65] ^= 1))
      const damaged = disk.find(path).bytes
      yield* pass(HOUR_MS)
      assert.deepEqual(disk.find(path).bytes, damaged)
    }))

  it.effect("tries again after a full disk, and leaves no draft", () =>
    Effect.gen(function*() {
      const { disk, holds, segments } = yield* startTopic(COMPACT)
      yield* segments("a=1", "a=2")
      disk.fails = (call, path) => call === "write" && path.endsWith(".log.tmp")
      yield* pass(PAUSE_MS)
      yield* holds("0:a=1 1:a=2")
      assert.deepEqual(disk.list("/data/t-0").filter((name) => name.endsWith(".tmp")), [])
      disk.fails = () => false
      yield* pass(PAUSE_MS)
      yield* holds("1:a=2")
    }))
})

it.effect.each([COMPACT, { "retention.ms": "1" }])(
  "a producer's retry is known after its batch has gone and the power was cut: %j",
  (overrides) =>
    Effect.gen(function*() {
      const producer = { producerId: 7, producerEpoch: 0, baseSequence: 0 }
      const first = yield* startTopic(overrides)
      yield* first.send("a=1", producer)
      yield* first.segments("a=2")
      yield* pass(PAUSE_MS)
      yield* first.holds(overrides === COMPACT ? "1:a=2" : "")
      const { log, send } = yield* startTopic({}, {}, first.disk.afterPowerCut(() => 0.99))
      assert.deepEqual([(yield* send("a=1", producer)).baseOffset, log.endOffset], [0, 2])
    })
)
