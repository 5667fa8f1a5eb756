import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as TestClock from "effect/testing/TestClock"
import { DeleteTopics } from "../../src/schema/messages/topics.ts"
import { startBroker } from "../support/broker.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"

it.effect("many topics are deleted with few syncs, even on a full disk", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const { client, topics } = yield* startBroker({}, S.onFakeDisk(disk))
    const topicNames = S.range(250).map((number) => `t${number}`)
    for (const name of topicNames) yield* topics.create({ name, partitionCount: 1, overrides: {} })
    disk.capacityBytes = disk.usedBytes
    let syncs = 0
    disk.fails = (call) => void (syncs += Number(call === "sync"))

    const { responses } = yield* client.call(DeleteTopics, { topicNames }, 5)
    assert.deepEqual(responses.map(({ errorCode, name }) => [name, errorCode]), topicNames.map((name) => [name, 0]))
    assert.equal(syncs, 2)
    assert.equal((yield* startBroker({}, S.onFakeDisk(disk.afterPowerCut(S.seeded(1))))).topics.byId.size, 0)
  }))

it.effect("no power cut brings back a segment that has been deleted", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const log = yield* (yield* S.start(S.onFakeDisk(disk))).open()
    yield* S.write(log, S.numbered([1, 2]))
    yield* log.deleteBefore(2)
    for (const seed of S.range(20, 1)) {
      assert.deepEqual(disk.afterPowerCut(S.seeded(seed)).list("/data/t-0").filter((name) => name.endsWith(".log")), [])
    }
  }))

const put = (name, id = `id-${name}`) => ({ _tag: "PutTopic", topic: { name, id, partitionCount: 999, overrides: {} } })
const foldersOf = (disk) => disk.list("/data").filter((name) => disk.find(`/data/${name}`).names)

const started = Effect.fnUntraced(function*(disk, options) {
  const storage = yield* S.start(S.onFakeDisk(disk, options))
  const { catalog, logging, open, store } = storage
  const prune = logging(store.prune((id) => catalog.topics.has(id)))
  const fill = Effect.fnUntraced(function*(name, count, id = `id-${name}`, value = 0) {
    yield* catalog.commit([put(name, id)])
    for (const index of S.range(count)) yield* S.write(yield* open(S.keyOf(name, index, id)), S.numbered([value]))
  })
  const remove = (id) => Effect.andThen(catalog.commit([{ _tag: "DeleteTopic", id }]), prune)
  yield* prune
  return { ...storage, prune, fill, remove }
})

it.effect("a deletion outlasts a crash, however often the catalog has been rewritten since", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const { catalog, fill } = yield* started(disk)
    yield* fill("t", 2)
    yield* catalog.commit([{ _tag: "DeleteTopic", id: "id-t" }])
    for (const turn of S.range(4)) {
      yield* catalog.commit([{ _tag: "PutOverrides", resource: "r", overrides: { key: `${turn}`.padEnd(150_000) } }])
    }
    assert.notInclude(String(disk.find("/data/catalog.log").bytes), "DeleteTopic")
    const crashed = disk.afterKill()
    assert.deepEqual([(yield* started(crashed)).logged, foldersOf(crashed)], [[], []])
  }))

it.effect("a topic made anew while its name is being freed gets none of the old records, and loses none of its own", () =>
  Effect.gen(function*() {
    const [disk, random] = [new FakeDisk(), S.seeded(1)]
    const { catalog, fill, prune } = yield* started(disk)
    yield* fill("t", 3, "old")
    yield* catalog.commit([{ _tag: "DeleteTopic", id: "old" }])
    const crashes = []
    let isWritten = false
    disk.onStep = () => crashes.push({ crashed: disk.afterPowerCut(random), isWritten })
    const anew = Effect.map(fill("t", 1, "new", 1), () => isWritten = true)
    yield* Effect.all([anew, Effect.andThen(S.settle, prune), Effect.andThen(S.settle, prune)], { concurrency: 3 })
    assert.deepEqual([foldersOf(disk), crashes.at(-1).isWritten], [["t-0"], true])

    for (const { crashed, isWritten } of crashes) {
      const again = yield* started(crashed)
      assert.deepEqual(foldersOf(crashed).filter((name) => name !== "t-0"), [])
      const numbers = yield* S.numbersOf(yield* again.open(S.keyOf("t", 0, "new")))
      assert.include(isWritten ? ["1"] : ["", "1"], numbers.join())
    }
  }))

it.effect("slow opens hold up neither a deletion nor another topic's open", () =>
  Effect.gen(function*() {
    const first = new FakeDisk()
    const before = yield* started(first, { sync: false })
    const slow = S.range(5).map((number) => `slow${number}`)
    for (const name of slow) yield* before.fill(name, 20)
    for (const name of ["gone", "other"]) yield* before.fill(name, 1)

    // What the kill left is unsynced, so each open waits for the device.
    const disk = first.afterKill()
    const { open, remove } = yield* started(disk)
    const device = yield* Latch.make()
    yield* Effect.addFinalizer(() => device.open)
    disk.syncDelay = (path) => path.includes("slow") ? device.await : Effect.void
    const keys = slow.flatMap((name) => S.range(20).map((index) => S.keyOf(name, index)))
    const opens = yield* Effect.forEach(keys, (key) => Effect.forkChild(open(key)))
    yield* S.settle
    yield* remove("id-gone")
    assert.notInclude(foldersOf(disk), "gone-0")

    const other = yield* Effect.forkChild(open(S.keyOf("other")))
    yield* Effect.all([S.settle, TestClock.adjust(50), S.settle])
    const areOpen = [other.pollUnsafe()?._tag, opens.some((fiber) => fiber.pollUnsafe())]
    yield* Effect.andThen(device.open, Fiber.joinAll(opens))
    assert.deepEqual(areOpen, ["Success", false])
  }))

it.effect("a wide deletion gives way to other work, and a narrow one does not wait for its files", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const { fill, remove } = yield* started(disk, { sync: false })
    yield* Effect.all([fill("wide", 200), fill("narrow", 1)])
    let [renames, renamesMax] = [0, 0]
    disk.onStep = (call) => renamesMax = Math.max(renamesMax, renames += Number(call === "rename"))
    yield* Effect.forkChild(Effect.forever(Effect.sync(() => renames = 0)))
    const wide = yield* Effect.forkChild(remove("id-wide"))
    yield* S.until(() => renamesMax > 0)
    yield* remove("id-narrow")
    assert.isAbove(foldersOf(disk).length, 150)
    yield* Fiber.join(wide)
    assert.deepEqual(foldersOf(disk), [])
    assert.isAtMost(renamesMax, 64)
  }))

it.effect("nothing is remembered of a deleted topic", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const { catalog, fill, remove, store } = yield* started(disk)
    yield* Effect.all([fill("written", 2), fill("unwritten", 0), remove("id-written"), remove("id-unwritten")])
    yield* Effect.andThen(TestClock.adjust(1000), S.settle)
    yield* store.prune((id) => assert.fail(`Asked about ${id}`))
    for (const turn of S.range(4)) {
      yield* catalog.commit([{ _tag: "PutOverrides", resource: "r", overrides: { key: `${turn}`.padEnd(150_000) } }])
    }
    assert.notInclude(String(disk.find("/data/catalog.log").bytes), "written")
  }))

it.effect("a want of descriptors at any open of a start or a deletion passes, and costs no record", () =>
  Effect.gen(function*() {
    const first = new FakeDisk()
    const before = yield* started(first)
    yield* Effect.all([before.fill("t", 1), before.fill("gone", 1)])
    for (let failing = 0, opens = Infinity; failing < opens; failing++) {
      const disk = first.afterKill()
      opens = 0
      disk.fails = (call) => call === "open" && opens++ === failing
      const twice = Effect.retry({ times: 1 })
      const { catalog, logged, open, prune, stop } = yield* twice(started(disk))
      yield* twice(catalog.commit([{ _tag: "DeleteTopic", id: "id-gone" }, { _tag: "ReserveProducerIds", upTo: 9 }]))
      yield* twice(prune)
      assert.deepEqual(yield* S.numbersOf(yield* twice(open())).pipe(twice), [0])
      yield* stop
      assert.deepEqual([foldersOf(disk), logged], [["t-0"], []])
    }
  }))

it.effect("a prune deletes for a host's own Catalog what that had since the start, and sets aside the rest", () =>
  Effect.gen(function*() {
    const disk = new FakeDisk()
    const before = yield* S.start(S.onFakeDisk(disk))
    for (const name of ["kept", "lost"]) yield* S.write(yield* before.open(S.keyOf(name)), S.numbered([0]))
    yield* before.stop
    const { logging, store } = yield* S.start(S.onFakeDisk(disk))
    yield* logging(Effect.all([store.prune((id) => id === "id-kept"), store.prune(() => false)]))
    assert.deepEqual(foldersOf(disk), ["lost-0.1-stray"])
  }))
