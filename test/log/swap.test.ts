/** Compaction deletes old segments only for a new one that is known to stand for them. */
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { segmentFileName, swapFileName } from "../../src/schema/storage/folderFormat.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

const { keyOf, numbered, numbersOf, range } = S
const BATCH_BYTES = numbered([0])[0].length
const SETTINGS = { "segment.bytes": 4 * BATCH_BYTES, "index.interval.bytes": 1 }
const FOLDER = "/data/t-0"
const segmentAt = (offset) => `${FOLDER}/${segmentFileName(offset, ".log")}`

const opened = (disk) =>
  Effect.flatMap(
    S.start(S.onFakeDisk(disk)),
    ({ logged, open }) => Effect.map(open(keyOf(), SETTINGS), (log) => ({ disk, log, logged }))
  )

/** Segments start at 0, 4 and 8. */
const written = Effect.suspend(() => Effect.tap(opened(new FakeDisk()), ({ log }) => S.write(log, numbered(range(9)))))

/** Rewrites the first two segments from what a reader gets, less the record 0. */
const dropFirst = Effect.fnUntraced(function*(log) {
  const batches = []
  for (let offset = 1; offset < 8;) {
    const [batch] = yield* log.readBatches(offset, 1)
    batches.push(batch)
    offset = Number(Buffer.from(batch).readBigInt64BE()) + 1
  }
  return yield* log.rewrite(0, 8, Stream.fromIterable(batches))
})

describe.each([
  ["emptied", (bytes) => bytes.subarray(0, 0)],
  ["cut after a batch", (bytes) => bytes.subarray(0, 2 * BATCH_BYTES)],
  ["changed by a bit", (bytes) => void (bytes[bytes.length - 1] ^= 1)]
])("a swap file that was %s", (_, damage) => {
  const killedBeforeRemoving = Effect.fnUntraced(function*(offset) {
    const { disk, log } = yield* written
    let killed
    disk.onStep = (call, path) => call === "remove" && path === segmentAt(offset) && (killed = disk.afterKill())
    yield* dropFirst(log)
    killed.damage(`${FOLDER}/${swapFileName(0, 8)}`, damage)
    return yield* opened(killed)
  })

  it.effect("gives way to the old segments", () =>
    Effect.gen(function*() {
      assert.deepEqual(yield* numbersOf((yield* killedBeforeRemoving(0)).log), range(9))
    }))

  it.effect("leaves those that remain in the folder, and they are named", () =>
    Effect.gen(function*() {
      const { disk, log, logged } = yield* killedBeforeRemoving(4)
      assert.lengthOf(disk.find(`${segmentAt(4)}-stray`).bytes, 4 * BATCH_BYTES)
      assert.include(logged.join(), `${segmentAt(4)}-stray`)
      assert.equal(log.endOffset, 9)
    }))
})

it.effect("a wrong offset, which makes a reader skip intact batches, stops the rewrite", () =>
  Effect.gen(function*() {
    const { disk, log } = yield* written
    disk.damage(segmentAt(0), (bytes) => void (bytes[BATCH_BYTES + 7] ^= 2))
    assert.equal(yield* S.reasonOf(dropFirst(log)), "Damaged")
    assert.lengthOf(disk.find(segmentAt(0)).bytes, 4 * BATCH_BYTES)
  }))

it.effect("a swap that finds no descriptor serves meanwhile, and is finished unasked", () =>
  Effect.gen(function*() {
    const { disk, log } = yield* written
    const isSwapping = () => disk.find(`${FOLDER}/${swapFileName(0, 8)}`) !== undefined
    disk.fails = (call, path) => call === "open" && path === FOLDER && isSwapping()
    assert.equal(yield* S.reasonOf(dropFirst(log)), "Failed")
    yield* S.write(log, numbered([9]))
    yield* Effect.andThen(TestClock.adjust(2000), S.settle)
    assert.deepEqual([isSwapping(), yield* numbersOf(log)], [true, range(9, 1)])

    disk.fails = () => false
    yield* Effect.andThen(TestClock.adjust(2000), S.settle)
    assert.deepEqual([isSwapping(), disk.find(segmentAt(4))], [false, undefined])
    assert.deepEqual(yield* numbersOf((yield* opened(disk.afterPowerCut(() => 0.99))).log), range(9, 1))
  }))
