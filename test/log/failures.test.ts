/** What is acknowledged when, and what a disk that fails or fills does to that. */
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as TestClock from "effect/testing/TestClock"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { repairFolder } from "../../src/log/disk/repairFolder.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

const { keyOf, numbered, numbersOf, range, reasonOf } = S
const segmentOf = (index) => `/data/t-${index}/${"0".repeat(20)}.log`

/** Partitions that each hold the record 0, with the syncs so far forgotten. */
const started = Effect.fnUntraced(function*(count, options = {}, settings = {}) {
  const disk = new FakeDisk()
  const storage = yield* S.start(S.onFakeDisk(disk, options))
  const logs = yield* Effect.forEach(range(count), (index) => storage.open(keyOf("t", index), settings))
  for (const log of logs) yield* S.write(log, numbered([0]))
  yield* S.settle
  disk.syncs = []
  return { ...storage, disk, logs, log: logs[0] }
})

const writeToAll = (logs, number) =>
  Effect.andThen(
    Effect.forEach(logs, (log) => log.append(numbered([number])[0], 0)),
    Effect.forEach(logs, (log) => log.committed(number + 1))
  )

const afterPowerCut = (disk, index = 0) =>
  S.start(S.onFakeDisk(disk.afterPowerCut(() => 0.99))).pipe(
    Effect.flatMap(({ open }) => open(keyOf("t", index))),
    Effect.flatMap((log) => numbersOf(log))
  )

describe("syncs", () => {
  it.effect("hold back the commit and the high watermark, and are shared by all who wait", () =>
    Effect.gen(function*() {
      const { disk, log } = yield* started(1)
      const device = yield* Latch.make()
      disk.syncDelay = () => device.await
      const write = (number) =>
        Effect.andThen(Effect.forkChild(S.write(log, numbered([number]))), (fiber) => Effect.as(S.settle, fiber))
      const writers = yield* Effect.forEach(range(10, 1), write)
      assert.deepEqual([log.endOffset, log.highWatermark], [11, 1])
      assert.isFalse(writers.some((writer) => writer.pollUnsafe()))
      yield* device.open
      yield* Fiber.joinAll(writers)
      assert.deepEqual(disk.syncs, [segmentOf(0), segmentOf(0)])
    }))

  it.effect("of many partitions are one sync of the journal, which a start replays", () =>
    Effect.gen(function*() {
      const { disk, logs } = yield* started(10)
      yield* writeToAll(logs, 1)
      assert.deepEqual(disk.syncs, ["/data/journal.1"])
      assert.deepEqual(yield* afterPowerCut(disk, 7), [0, 1])
    }))

  it.effect("that are turned off still follow flush.messages and flush.ms", () =>
    Effect.gen(function*() {
      const { disk, log } = yield* started(1, { sync: false }, { "flush.messages": 3, "flush.ms": 500 })
      yield* S.write(log, numbered([1]))
      assert.deepEqual([disk.syncs, yield* afterPowerCut(disk)], [[], []])
      yield* S.write(log, numbered([2, 3]))
      assert.includeMembers(yield* afterPowerCut(disk), range(3))
      yield* S.write(log, numbered([4]))
      yield* Effect.andThen(TestClock.adjust(499), S.settle)
      assert.notInclude(yield* afterPowerCut(disk), 4)
      yield* Effect.andThen(TestClock.adjust(1), S.settle)
      assert.deepEqual(yield* afterPowerCut(disk), range(5))
    }))

  it.effect("that found no descriptor are tried again soon, however long flush.ms is", () =>
    Effect.gen(function*() {
      const { disk, log } = yield* started(1, { sync: false }, { "flush.messages": 2, "flush.ms": 86_400_000 })
      disk.fails = (call) => call === "open"
      assert.equal(yield* reasonOf(S.write(log, numbered([1]))), "UnknownOutcome")
      yield* S.settle
      disk.fails = () => false
      yield* Effect.andThen(TestClock.adjust(1000), S.settle)
      assert.deepEqual(yield* afterPowerCut(disk), [0, 1])
    }))

  it.effect("that flush.ms has put off do not keep a deleted partition in memory", () =>
    Effect.gen(function*() {
      const { open, store } = yield* started(0, { sync: false })
      const held = yield* Effect.forEach(range(5), (index) =>
        open(keyOf("t", index), { "flush.ms": 86_400_000 }).pipe(
          Effect.tap((log) => S.write(log, numbered([0]))),
          Effect.map((log) => new WeakRef(log))
        ))
      yield* store.prune(() => false)
      yield* S.settle
      setFlagsFromString("--expose-gc")
      runInNewContext("gc")()
      // A loop may hold the last thing that it handled.
      assert.isAtMost(held.filter((each) => each.deref() !== undefined).length, 1)
    }))

  it.effect("cannot be turned off for committed offsets", () =>
    Effect.gen(function*() {
      const { disk, open } = yield* started(0, { sync: false })
      yield* S.write(yield* open(keyOf("__consumer_offsets")), numbered([0]))
      assert.include(disk.syncs, `/data/__consumer_offsets-0/${"0".repeat(20)}.log`)
    }))
})

describe("a failed write", () => {
  it.effect("is rolled back, and may be tried again", () =>
    Effect.gen(function*() {
      const { disk, log } = yield* started(1)
      disk.fails = (call) => call === "write"
      assert.equal(yield* reasonOf(S.write(log, numbered([1], 900))), "Failed")
      assert.deepEqual([log.endOffset, disk.find(segmentOf(0)).bytes.length], [1, log.sizeBytes])
      disk.fails = () => false
      yield* S.write(log, numbered([1]))
      assert.deepEqual(yield* afterPowerCut(disk), [0, 1])
    }))

  it.effect("that cannot be rolled back takes the partition offline", () =>
    Effect.gen(function*() {
      const { disk, log } = yield* started(1)
      disk.fails = (call) => call === "write" || call === "truncate"
      assert.equal(yield* reasonOf(S.write(log, numbered([1]))), "UnknownOutcome")
      disk.fails = () => false
      assert.equal(yield* reasonOf(S.write(log, numbered([1]))), "Offline")
    }))
})

describe("a failed sync", () => {
  it.effect("takes its partition offline until a restart, and is never tried again", () =>
    Effect.gen(function*() {
      const { disk, logged, logs: [log, other], stop } = yield* started(2)
      disk.fails = (call) => call === "sync"
      assert.equal(yield* reasonOf(S.write(log, numbered([1]))), "UnknownOutcome")
      disk.fails = () => false
      for (const call of [S.write(log, numbered([2])), log.committed(2), log.readBatches(0, 1)]) {
        assert.equal(yield* reasonOf(call), "Offline")
      }
      yield* S.write(other, numbered([1]))
      yield* TestClock.adjust(60_000)
      yield* stop
      assert.equal(log.highWatermark, 1)
      assert.lengthOf(disk.syncs.filter((path) => path === segmentOf(0)), 1)
      assert.match(logged.join("\n"), /^Error: Partition t-0 is offline until the broker restarts. Cannot sync \S+$/)
      assert.deepEqual(yield* afterPowerCut(disk), [0])
    }))

  it.effect("of the journal leaves each partition to be synced by itself", () =>
    Effect.gen(function*() {
      const { disk, logs } = yield* started(3)
      disk.fails = (call, path) => call === "sync" && path.includes("journal")
      for (const number of [1, 2]) yield* writeToAll(logs, number)
      assert.lengthOf(disk.syncs.filter((path) => path.includes("journal")), 1)
      assert.deepEqual(yield* afterPowerCut(disk, 2), range(3))
    }))

  it.effect("of the catalog shows no change, and refuses later ones", () =>
    Effect.gen(function*() {
      const { catalog, disk } = yield* started(0)
      const commit = catalog.commit([{ _tag: "ReserveProducerIds", upTo: 5 }])
      disk.fails = (call) => call === "sync"
      assert.equal(yield* reasonOf(commit), "UnknownOutcome")
      disk.fails = () => false
      assert.deepEqual([yield* reasonOf(commit), catalog.producerIdsReserved], ["Offline", 0])
    }))
})

describe("a full disk", () => {
  const full = Effect.gen(function*() {
    const storage = yield* started(2, {}, { "segment.bytes": 50_000 })
    yield* S.write(storage.log, numbered(range(20, 1), 10_000))
    storage.disk.capacityBytes = storage.disk.usedBytes
    assert.equal(yield* reasonOf(S.write(storage.log, numbered([21]))), "Failed")
    return storage
  })

  const cures = {
    "space is added": ({ disk }) => Effect.sync(() => disk.capacityBytes += 10_000),
    "records are deleted": ({ log }) => log.deleteBefore(10),
    "a topic is deleted": ({ catalog, store }) =>
      Effect.andThen(catalog.commit([{ _tag: "DeleteTopic", id: "id-t" }]), store.prune(() => false))
  }
  it.effect.each(Object.keys(cures))("serves reads, and takes writes again once %s", (cure) =>
    Effect.gen(function*() {
      const storage = yield* full
      yield* Effect.andThen(TestClock.adjust(10_000), S.settle)
      assert.deepEqual(yield* numbersOf(storage.log), range(21))
      const log = yield* storage.open(keyOf("new"))
      assert.equal(yield* reasonOf(S.write(log, numbered([0], 5000))), "Failed")
      yield* cures[cure](storage)
      yield* S.write(cure === "a topic is deleted" ? yield* storage.open(keyOf("new")) : log, numbered([0], 5000))
    }))

  it.effect("can be started on", () =>
    Effect.gen(function*() {
      const disk = (yield* full).disk.afterKill()
      disk.capacityBytes = 0
      const { open } = yield* S.start(S.onFakeDisk(disk))
      assert.deepEqual(yield* numbersOf(yield* open()), range(21))
    }))

  it.effect("can be repaired, and then freed by a deletion", () =>
    Effect.gen(function*() {
      const disk = (yield* full).disk.afterKill()
      disk.damage("/data/catalog.log", (bytes) => void bytes.fill(0, 20))
      disk.capacityBytes = disk.usedBytes
      yield* repairFolder({ directory: "/data", nodeId: 1 }, []).pipe(Effect.scoped, Effect.provide(disk.layer))
      disk.capacityBytes = disk.usedBytes
      const storage = yield* S.start(S.onFakeDisk(disk))
      assert.deepEqual(yield* numbersOf(yield* storage.open()), range(21))
      yield* cures["a topic is deleted"](storage)
      assert.notInclude(disk.list("/data"), "t-0")
    }))
})

it.effect("no more files are open than the cap, even while sends are stalled", () =>
  Effect.gen(function*() {
    const { disk, logs } = yield* started(30, { openFilesMax: 8 })
    const LOCK_AND_JOURNALS = 3
    for (const log of logs) {
      const batches = numbered([1], 20_000)
      yield* S.write(log, batches)
      const slices = yield* log.read({ ...S.everything(log), from: 1 })
      assert.isTrue(S.sent(slices, (slice) => disk.readRange(slice)).equals(batches[0]))
      assert.isAtMost(disk.descriptors.size, 8 + LOCK_AND_JOURNALS)
    }
  }))
