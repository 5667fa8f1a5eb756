/**
 * Any one file of a folder is flipped, zeroed, truncated, removed or rolled back. The store then serves everything or
 * reports the damage. It erases no intact batch, and uses no offset and no producer id twice.
 */
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { basename, dirname } from "node:path"
import { makeProducerIds } from "../../src/layers/TransactionCoordinatorLive.ts"
import * as Header from "../../src/schema/records/BatchHeader.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

const { range } = S
/** Raise it to search further: `DAMAGE_SEEDS=50 npx vitest run test/log/damage`. */
const SEEDS = range(Number(process.env.DAMAGE_SEEDS ?? 1), 1)
const LAST_ROUNDS = 2
const SETTINGS = { "segment.bytes": 1200, "index.interval.bytes": 300 }

const filesOf = (disk, path = "/data") =>
  disk.find(path).names ? disk.list(path).flatMap((name) => filesOf(disk, `${path}/${name}`)) : [path]

/** As a broker starts. */
const start = Effect.fnUntraced(function*(disk) {
  const storage = yield* S.start(S.onFakeDisk(disk))
  yield* storage.logging(storage.store.prune((id) => storage.catalog.topics.has(id)))
  return { ...storage, nextProducerId: yield* Effect.provide(makeProducerIds, storage.context) }
})

/** Yields the disk as it ends, its earlier states, and what has been acknowledged. */
const live = Effect.fnUntraced(function*(random, ending) {
  const below = (count) => Math.floor(random() * count)
  const [partitions, producerIds, earlier] = [new Map(), [], []]
  let disk = new FakeDisk()
  let storage
  let clockMs = 1000

  const restart = Effect.fnUntraced(function*() {
    yield* storage?.stop ?? Effect.void
    earlier.push(disk = disk.afterWriteBack())
    storage = yield* start(disk = disk.afterKill())
    for (const each of partitions.values()) each.log = yield* storage.open(each.key, SETTINGS)
    producerIds.push(yield* storage.nextProducerId)
  })
  const create = Effect.fnUntraced(function*(name) {
    const id = Buffer.from(range(16).map(() => below(256))).toString("base64url")
    yield* storage.catalog.commit([{ _tag: "PutTopic", topic: { name, id, partitionCount: 1, overrides: {} } }])
    const key = S.keyOf(name, 0, id)
    partitions.set(name, { key, log: yield* storage.open(key, SETTINGS), batches: [], startOffset: 0 })
  })
  const produce = Effect.fnUntraced(function*(rounds, bytesMax = 400) {
    for (const _ of range(rounds)) {
      for (const each of partitions.values()) {
        const batch = S.batchOf([String(random()).padEnd(below(bytesMax))], clockMs += below(3))
        each.endOffset = (yield* each.log.append(batch, 0)) + 1
        each.batches.push(Buffer.from(batch))
      }
      for (const { log } of partitions.values()) yield* log.committed(log.endOffset)
    }
    for (const { log } of partitions.values()) yield* log.saveSnapshot({ offset: log.endOffset, bytes: Buffer.of(1) })
    earlier.push(disk.afterKill())
  })
  const trim = Effect.fnUntraced(function*(each, startOffset) {
    yield* each.log.deleteBefore(each.startOffset = startOffset)
    each.batches = each.batches.filter((batch) => Header.baseOffset(batch) >= startOffset)
  })
  const compact = Effect.fnUntraced(function*(each) {
    for (const { baseOffset, endOffset } of each.log.segments.slice(0, -1)) {
      const isInside = (batch) => baseOffset <= Header.baseOffset(batch) && Header.baseOffset(batch) < endOffset
      each.batches = each.batches.filter((batch) => !isInside(batch) || random() < 0.7)
      yield* each.log.rewrite(baseOffset, endOffset, Stream.fromIterable(each.batches.filter(isInside)))
    }
  })

  yield* restart()
  for (const name of ["trimmed", "compacted", "again"]) yield* create(name)
  yield* produce(6)
  yield* Effect.all([trim(partitions.get("trimmed"), 1 + below(2)), trim(partitions.get("again"), 5)])
  yield* restart()
  yield* storage.catalog.commit([{ _tag: "DeleteTopic", id: partitions.get("again").key.topicId }])
  yield* storage.store.prune((id) => storage.catalog.topics.has(id))
  yield* create("again")
  // A segment does not say whose it is, so one of the earlier topic could pass for this one's.
  for (const old of earlier) {
    for (const name of old.list("/data/again-0")) if (name.endsWith(".log")) old.find("/data/again-0").change([name])
  }
  yield* produce(4)
  yield* Effect.all([trim(partitions.get("trimmed"), 4 + below(3)), compact(partitions.get("compacted"))])
  yield* restart()
  yield* create("newest")
  for (const { log } of partitions.values()) yield* log.roll
  yield* produce(1)
  if (ending === "a power cut") {
    // The system has had time to write back all but the last rounds, which the journal secures.
    yield* Effect.andThen(TestClock.adjust(5000), S.settle)
    for (const path of filesOf(disk)) disk.damage(path, () => {})
  }
  yield* produce(LAST_ROUNDS, 0)
  if (ending === "a clean stop") yield* storage.stop
  const left = ending === "a power cut" ? disk.afterPowerCut(random) : disk.afterKill()
  return { disk: left, earlier, partitions, producerIds }
}, Effect.scoped)

/** Each yields what the file becomes, or nothing to remove it. */
const faultsOf = (bytes, versions, below) => {
  const at = () => below(bytes.length)
  const changed = (change) => {
    const copy = Buffer.from(bytes)
    change(copy)
    return copy
  }
  return {
    "removed": undefined,
    ...bytes.length > 0 && {
      "flipped": changed((copy) => copy[below(copy.toString("latin1").trimEnd().length)] ^= 1 << below(8)),
      "zeroed": changed((copy) => below(2) === 0 ? copy.fill(0, at()) : copy.fill(0, 0, 1 + at())),
      "truncated": bytes.subarray(0, below(3) === 0 ? 0 : at())
    },
    ...versions.length > 0 && { "rolled back": versions[below(versions.length)] }
  }
}

/** Yields the batches that can be read, and whether a read was refused. */
const readAll = Effect.fnUntraced(function*(log) {
  const batches = []
  let isRefused = false
  for (let offset = log.startOffset; offset < log.endOffset;) {
    const read = yield* Effect.result(log.readBatches(offset, 1 << 16))
    isRefused ||= read._tag === "Failure"
    batches.push(...read.success ?? [])
    const last = read.success?.at(-1)
    offset = last ? Header.lastOffset(last) + 1 : read.failure?.resumeOffset ?? Infinity
  }
  return { batches, isRefused }
})

/** What a batch's checksum covers. Kafka's format leaves its offset and its leader's epoch out. */
const bodiesOf = (batches) => batches.map((batch) => Buffer.from(batch).toString("latin1", 17))

const check = Effect.fnUntraced(function*(disk, { partitions, producerIds }, { isEvidenceLost, what }) {
  const onDisk = () => {
    const bytesOf = (name) =>
      Buffer.concat(filesOf(disk).flatMap((path) => name.test(path) ? disk.find(path).bytes : []))
    const [segments, journals] = [bytesOf(/\d\.log/), bytesOf(/journal/)]
    // What a journal has of earlier rounds is only left over from before a checkpoint.
    return [...partitions].flatMap(([name, { batches }]) =>
      batches.flatMap((batch, index) =>
        segments.includes(batch) || index >= batches.length - LAST_ROUNDS && journals.includes(batch)
          ? `${name} ${Header.baseOffset(batch)}`
          : []
      )
    )
  }
  const intact = onDisk()

  const started = yield* Effect.result(start(disk))
  if (started._tag === "Failure") {
    assert.match(started.failure.message, /^.*(catalog\.log|effect-broker\.json|node|format).*: \w.*$/, what)
  } else {
    const { catalog, logged, nextProducerId, open, stop } = started.success
    assert.isAbove(yield* nextProducerId, Math.max(...producerIds), what)
    for (const { batches, endOffset, key, startOffset } of partitions.values()) {
      assert.isTrue(catalog.topics.has(key.topicId), what)
      const opened = yield* Effect.result(open(key, SETTINGS))
      if (opened._tag === "Failure") {
        assert.include(opened.failure.message, `/data/${key.topic}-0`, what)
        continue
      }
      const log = opened.success
      const read = yield* readAll(log)
      if (isEvidenceLost) continue
      assert.isAtLeast(log.startOffset, startOffset, what)
      assert.isAtLeast(yield* log.append(S.batchOf(["new"]), 0), endOffset, what)
      if (read.isRefused || logged.some((line) => line.includes(`/data/${key.topic}-0`))) continue
      // An older copy of a compacted segment brings back records that had been superseded.
      assert.includeMembers(bodiesOf(read.batches), bodiesOf(batches), what)
    }
    yield* stop
  }
  assert.includeMembers(onDisk(), intact, what)
  return started._tag
}, Effect.scoped)

const cases = SEEDS.flatMap((seed) => ["a clean stop", "a kill", "a power cut"].map((ending) => ({ ending, seed })))

it.effect.each(cases)(
  "one bad file after $ending erases nothing, and is not hidden (seed $seed)",
  ({ ending, seed }) =>
    Effect.gen(function*() {
      const random = S.seeded(seed * 7919 + ending.length)
      const history = yield* live(random, ending)
      const outcomes = { Success: 0, Failure: 0 }
      for (const path of filesOf(history.disk).filter((path) => !path.endsWith("reserve"))) {
        const { bytes } = history.disk.find(path)
        const versions = history.earlier.flatMap((disk) => disk.find(path)?.bytes ?? []).filter((old) =>
          !old.equals(bytes)
        )
        const faults = Object.entries(faultsOf(bytes, versions, (count) => Math.floor(random() * count)))
        // Most files are of a few kinds, so a sample of their faults meets each kind often enough.
        const share = /index$|snapshot/.test(path)
          ? 0.06
          : /\d\.log$/.test(path)
          ? 0.25
          : path.includes("-0/")
          ? 0.4
          : 1
        for (const [fault, becomes] of faults.filter(() => random() < share)) {
          const disk = history.disk.afterKill()
          if (becomes === undefined) disk.find(dirname(path)).change([basename(path), undefined])
          else disk.damage(path, () => becomes)
          // The journal may then have been the only sign that the last writes were ever made.
          const isEvidenceLost = ending === "a power cut" && path.includes("journal")
          outcomes[yield* check(disk, history, { isEvidenceLost, what: `${path} ${fault}` })]++
        }
      }
      assert.isAbove(outcomes.Success, 25)
      assert.isAbove(outcomes.Failure, 5)
    })
)
