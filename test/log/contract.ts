/** What every Layer of LogStore and Catalog must do. */
import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Header from "../../src/schema/records/BatchHeader.ts"
import * as S from "./support.ts"

const { batchOf, keyOf, numbered, numbersOf, range, reasonOf } = S

const append = (log, batch, epoch = 0) =>
  Effect.retry(log.append(batch, epoch), { while: ({ reason }) => reason === "Failed" })

const write = (log, batches) =>
  Effect.andThen(Effect.forEach(batches, (batch) => append(log, batch)), () => log.committed(log.endOffset))

/** `run` is `it.effect` or `it.live`, and `started` yields what `start` does. */
export const storageContract = (run, started) => {
  const test = (name, body) => run(name, () => Effect.flatMap(started, Effect.fnUntraced(body)))
  const fetch = ({ readRange }, log, overrides) =>
    Effect.scoped(Effect.map(log.read({ ...S.everything(log), ...overrides }), (slices) => S.sent(slices, readRange)))

  test("a new partition is empty", function*(storage) {
    const log = yield* storage.open()
    assert.deepEqual([log.startOffset, log.endOffset, log.highWatermark, log.sizeBytes], [0, 0, 0, 0])
    assert.lengthOf(yield* fetch(storage, log), 0)
    assert.equal(yield* log.maxTimestamp, -1)
    assert.isUndefined(yield* log.loadSnapshot)
    assert.isFalse(storage.store.holds(keyOf()))
  })

  test("an append stamps its batch, keeps no reference to it, and is announced once committed", function*(storage) {
    const log = yield* storage.open()
    const seen = []
    log.onChange(() => seen.push(log.highWatermark))
    const batches = [batchOf(["a", "b", "c"]), batchOf(["d"])]
    assert.deepEqual(yield* Effect.forEach(batches, (batch) => append(log, batch, 7)), [0, 3])
    assert.deepEqual([Header.baseOffset(batches[1]), Header.leaderEpoch(batches[1])], [3, 7])
    const stamped = Buffer.concat(batches)
    for (const batch of batches) batch.fill(0)
    yield* log.committed(4)
    assert.equal(seen.at(-1), 4)
    assert.deepEqual(yield* fetch(storage, log), stamped)
    assert.isTrue(storage.store.holds(keyOf()))
    assert.equal(yield* reasonOf(log.append(batchOf(["late"]), 6)), "Fenced")
  })

  test("reads by offset and by time agree with a plain list", function*(storage) {
    const random = S.seeded(2)
    const below = (count) => Math.floor(random() * count)
    const log = yield* storage.open(keyOf(), { "segment.bytes": 150_000, "index.interval.bytes": 700 })
    const batches = range(500).map((n) =>
      batchOf(range(1 + below(4)).map(() => "x".repeat(below(900))), n * 5 + below(200))
    )
    yield* write(log, batches)
    assert.isAbove(log.segments.length, 3)
    assert.equal(yield* log.maxTimestamp, Math.max(...batches.map((batch) => Header.maxTimestamp(batch))))

    for (const _ of range(150)) {
      const [from, upTo] = [below(log.endOffset + 1), Header.lastOffset(batches[below(500)]) + 1]
      const [bytesMax, wholeFirstBatch] = [below(2 ** below(19)), random() < 0.5]
      const onward = batches.filter((batch) => Header.lastOffset(batch) >= from)
      const wanted = onward.filter((batch) => Header.baseOffset(batch) < upTo)
      const firstBytes = wanted[0]?.length ?? 0
      const length = firstBytes <= bytesMax ? bytesMax : wholeFirstBatch ? firstBytes : 0
      const bytes = yield* fetch(storage, log, { from, upTo, bytesMax, wholeFirstBatch })
      assert.isTrue(bytes.equals(Buffer.concat(wanted).subarray(0, length)))

      const whole = yield* log.readBatches(from, bytesMax)
      assert.equal(whole.length > 0, onward.length > 0)
      assert.isTrue(Buffer.concat(whole).equals(Buffer.concat(onward.slice(0, whole.length))))

      const timestamp = below(2800)
      const first = onward.find((batch) => Header.maxTimestamp(batch) >= timestamp)
      assert.equal(yield* log.findTimestamp(timestamp, from), first && Header.baseOffset(first))
    }
  })

  test("segments roll by size and by age", function*(storage) {
    const size = batchOf(["a"]).length
    const log = yield* storage.open(keyOf(), { "segment.bytes": size * 3, "segment.ms": 100 })
    yield* write(log, [0, 1, 2, 3, 103, 104].map((timestamp) => batchOf(["a"], timestamp)))
    assert.deepEqual(log.segments.map(({ baseOffset, endOffset }) => [baseOffset, endOffset]), [[0, 3], [3, 5], [5, 6]])
  })

  test("deleteBefore moves the start, drops whole segments, and never reuses an offset", function*(storage) {
    const log = yield* storage.open(keyOf(), { "segment.bytes": 1000 })
    yield* write(log, numbered(range(10), 400))
    yield* log.deleteBefore(5)
    yield* log.deleteBefore(3)
    assert.deepEqual([log.startOffset, log.segments[0].baseOffset], [5, 4])
    assert.deepEqual(yield* numbersOf(log), range(5, 5))
    yield* log.deleteBefore(99)
    assert.deepEqual([log.startOffset, log.endOffset, log.sizeBytes], [10, 10, 0])
    assert.equal(yield* append(log, batchOf(["10"])), 10)
  })

  test("a rewrite replaces segments, and reads step over its gaps", function*(storage) {
    const log = yield* storage.open(keyOf(), { "segment.bytes": 1000 })
    const batches = numbered(range(7), 400)
    yield* write(log, batches)
    assert.isTrue(yield* log.rewrite(0, 4, Stream.make(batches[1])))
    assert.isTrue(yield* log.rewrite(4, 6, Stream.empty))
    assert.deepEqual(log.segments.map(({ baseOffset }) => baseOffset), [0, 4, 6])
    assert.deepEqual(yield* numbersOf(log), [1, 6])
    assert.deepEqual(yield* fetch(storage, log, { from: 2 }), Buffer.from(batches[6]))
    yield* log.markCleaned({ upTo: 6, tombstonesDueMs: 9 })
    assert.deepEqual(log.cleaned, { upTo: 6, tombstonesDueMs: 9 })
  })

  test("a rewrite that fails, or that retention overtakes, changes nothing", function*(storage) {
    const log = yield* storage.open(keyOf(), { "segment.bytes": 1000 })
    const batches = numbered(range(7), 400)
    yield* write(log, batches)
    assert.equal(yield* Effect.flip(log.rewrite(0, 4, Stream.concat(Stream.make(batches[1]), Stream.fail("no")))), "no")
    assert.deepEqual(yield* numbersOf(log), range(7))
    assert.isFalse(yield* log.rewrite(0, 4, Stream.fromEffect(Effect.as(log.deleteBefore(2), batches[1]))))
    assert.deepEqual(yield* numbersOf(log), range(5, 2))
  })

  const removals = {
    "deleted": (_, log) => log.deleteBefore(8),
    "compacted": (_, log) => log.rewrite(0, 8, Stream.empty),
    "pruned": ({ store }) => store.prune(() => false),
    "crowded out": () => Effect.void
  }
  for (const [name, remove] of Object.entries(removals)) {
    test(`bytes being sent stay the same while their segment is ${name}`, function*(storage) {
      const log = yield* storage.open(keyOf(), { "segment.bytes": 100_000 })
      const batches = numbered(range(10), 24_000)
      yield* write(log, batches)
      const slices = yield* log.read(S.everything(log))
      yield* remove(storage, log)
      for (const index of range(20)) yield* write(yield* storage.open(keyOf("other", index)), numbered([index], 9000))
      assert.isTrue(S.sent(slices, storage.readRange).equals(Buffer.concat(batches)))
    })
  }

  test("the latest snapshot that the log reaches comes back", function*(storage) {
    const log = yield* storage.open()
    yield* write(log, numbered(range(3)))
    for (const offset of [1, 2, 3, 4]) yield* log.saveSnapshot({ offset, bytes: Uint8Array.of(offset, 10, 0) })
    const { bytes, offset } = yield* log.loadSnapshot
    assert.deepEqual([offset, ...bytes], [3, 3, 10, 0])
  })

  test("a pruned partition is closed, and its name starts afresh", function*(storage) {
    const [gone, kept] = [yield* storage.open(keyOf("gone")), yield* storage.open(keyOf("kept"))]
    for (const log of [gone, kept]) yield* write(log, numbered([1]))
    let changes = 0
    gone.onChange(() => changes++)
    yield* storage.store.prune((id) => id === "id-kept")
    assert.equal(changes, 1)
    for (
      const call of [gone.append(batchOf(["a"]), 0), gone.readBatches(0, 1), gone.committed(2), gone.deleteBefore(1)]
    ) {
      assert.equal(yield* reasonOf(call), "Closed")
    }
    assert.equal((yield* storage.open(keyOf("gone", 0, "another id"))).endOffset, 0)
    assert.deepEqual(yield* numbersOf(kept), [1])
  })

  test("many partitions written at once each keep their order", function*(storage) {
    const logs = yield* Effect.forEach(range(12), (index) => storage.open(keyOf("t", index)))
    const fill = (log) => Effect.forEach(range(10), (number) => write(log, numbered([number])))
    yield* Effect.forEach(logs, fill, { concurrency: "unbounded" })
    for (const log of logs) assert.deepEqual(yield* numbersOf(log), range(10))
  })

  test("the catalog shows what was committed", function*({ catalog }) {
    const topic = (id, partitionCount) => ({ name: id, id, partitionCount, overrides: {} })
    yield* catalog.commit([{ _tag: "PutTopic", topic: topic("a", 1) }, { _tag: "PutTopic", topic: topic("b", 1) }])
    yield* catalog.commit([
      { _tag: "PutTopic", topic: topic("a", 2) },
      { _tag: "DeleteTopic", id: "b" },
      { _tag: "PutOverrides", resource: "kept", overrides: { key: "value" } },
      { _tag: "PutOverrides", resource: "gone", overrides: { key: "value" } },
      { _tag: "PutOverrides", resource: "gone", overrides: {} },
      { _tag: "ReserveProducerIds", upTo: 1000 }
    ])
    assert.deepEqual([...catalog.topics.values()], [topic("a", 2)])
    assert.deepEqual([...catalog.overrides], [["kept", { key: "value" }]])
    assert.equal(catalog.producerIdsReserved, 1000)
    assert.match(catalog.clusterId, /^\w[\w-]{21}$/)
  })
}
