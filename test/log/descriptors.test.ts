/** A want of file descriptors passes, wherever it strikes and whoever caused it, and costs no record. */
import { assert, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import { execFileSync } from "node:child_process"
import { readdirSync } from "node:fs"
import { ApiVersions } from "../../src/schema/messages/cluster.ts"
import { Produce, PRODUCE_BY_ID_SINCE } from "../../src/schema/messages/records.ts"
import { DeleteTopics } from "../../src/schema/messages/topics.ts"
import { startProgram } from "../support/program.ts"
import { WireClient } from "../support/WireClient.ts"
import { FakeDisk } from "./FakeDisk.ts"
import * as S from "./support.ts"
import { WireTopic } from "./WireTopic.ts"

const { keyOf, numbered, numbersOf, range } = S

describe("each call that takes a descriptor", () => {
  const SETTINGS = { "segment.bytes": 150 }
  const KEYS = [keyOf("t", 0), keyOf("t", 1)]
  const EXPECTED = [[3, 4, 5, 6], [1, 3, 4, 5, 6]]
  const put = (name, overrides = {}) => ({
    _tag: "PutTopic",
    topic: { name, id: `id-${name}`, partitionCount: 2, overrides }
  })
  const pass = (ms) => Effect.andThen(TestClock.adjust(ms), Effect.forEach(range(20), () => Effect.yieldNow))
  /** For a commit whose sync is waiting to be tried again. */
  const timePasses = Effect.forever(Effect.andThen(S.settle, TestClock.adjust(1000)))

  /** A folder's whole life. From its `first` descriptor on, the disk refuses `count` of them, or all until a step fails. */
  const live = Effect.fnUntraced(function*(first, count) {
    let [disk, calls, refusalsLeft] = [new FakeDisk(), 0, count]
    // A start passes over a parent folder that it cannot open, and is only stopped by a refusal after that.
    const fails = (call, path) =>
      call === "open" && calls++ >= first && !(path === "/" && count === 1) && refusalsLeft-- > 0
    /** As a client or a loop does, it tries again. Then it must work. */
    const step = (work) =>
      Effect.catch(work, (error) => {
        assert.match(error.message, /Cannot open|until its indexes/)
        refusalsLeft = 0
        return Effect.andThen(pass(1000), work)
      })
    const start = Effect.gen(function*() {
      disk.fails = fails
      const storage = yield* step(S.start(S.onFakeDisk(disk, { openFilesMax: 2 })))
      if (storage.catalog.topics.size === 0) yield* step(storage.catalog.commit([put("t"), put("gone")]))
      return { ...storage, logs: yield* Effect.forEach(KEYS, (key) => step(storage.open(key, SETTINGS))) }
    })
    const write = (logs, number) =>
      Effect.andThen(
        Effect.forEach(logs, (log) => step(Effect.suspend(() => log.append(numbered([number])[0], 0)))),
        Effect.forEach(logs, (log) => step(Effect.raceFirst(log.committed(number + 1), timePasses)))
      )

    const { catalog, logged, logs, open, store } = yield* start
    for (const number of range(6)) yield* write(logs, number)
    yield* step(logs[0].saveSnapshot({ offset: 6, bytes: Buffer.from("state") }))
    yield* step(logs[0].deleteBefore(3))
    const kept = [1, 3].map((offset) => Effect.map(logs[1].readBatches(offset, 1), ([batch]) => batch))
    yield* step(logs[1].rewrite(0, 4, Stream.mapEffect(Stream.fromIterable(kept), (read) => read)))
    yield* write([yield* step(open(keyOf("gone")))], 0)
    yield* step(catalog.commit([{ _tag: "DeleteTopic", id: "id-gone" }]))
    yield* step(store.prune((id) => id !== "id-gone"))
    yield* pass(2000)
    yield* write(logs, 6)
    assert.deepEqual(yield* step(Effect.forEach(logs, (log) => numbersOf(log))), EXPECTED)

    disk.fails = () => false
    disk = disk.afterPowerCut(S.seeded(first))
    const again = yield* start
    assert.deepEqual(yield* step(Effect.forEach(again.logs, (log) => numbersOf(log))), EXPECTED)
    assert.equal((yield* step(again.logs[0].loadSnapshot))?.offset, 6)
    yield* step(again.store.prune((id) => id !== "id-gone"))
    yield* again.stop
    assert.deepEqual([...logged, ...again.logged].filter((line) => /^Error|set aside/.test(line)), [])
    assert.deepEqual(disk.list("/data").filter((name) => /^gone|delete/.test(name)), [])
    assert.equal(disk.descriptors.size, 0)
    return calls
  }, Effect.scoped)

  it.effect("may fail, by itself or with all that follow for a while", () =>
    Effect.gen(function*() {
      const calls = yield* live(Infinity, 0)
      assert.isAbove(calls, 100)
      for (const first of range(calls)) yield* live(first, first % 2 === 0 ? 1 : Infinity)
    }))

  it.effect("may fail while the catalog drops its history", () =>
    Effect.gen(function*() {
      for (const first of range(6)) {
        const disk = new FakeDisk()
        const { catalog } = yield* S.start(S.onFakeDisk(disk))
        yield* catalog.commit([put("t", { padding: "x".repeat(300_000) })])
        let calls = 0
        disk.fails = (call) => call === "open" && calls++ >= first
        yield* Effect.ignore(catalog.commit([put("t")]))
        disk.fails = () => false
        yield* catalog.commit([put("u")])
        const restarted = yield* S.start(S.onFakeDisk(disk.afterPowerCut(() => 0.99)))
        assert.sameMembers([...restarted.catalog.topics.keys()], ["id-t", "id-u"])
      }
    }))
})

describe.runIf(process.platform === "linux")("under a hard ulimit", () => {
  const [LIMIT, PARTITIONS] = [256, 300]

  it("the program serves more partitions than it has descriptors, also beside a crowd of connections", async (test) => {
    const program = await startProgram({ descriptorsMax: LIMIT })
    test.onTestFinished(program.close)
    const topic = new WireTopic(await WireClient.open(program.port))
    const writeToAll = async (offset) => {
      const partitionData = range(PARTITIONS).map((index) => ({ index, records: S.batchOf(["x"], Date.now()) }))
      const request = { acks: -1, timeoutMs: 0, topicData: [{ name: topic.name, partitionData }] }
      const { responses } = await topic.client.send(Produce, request, PRODUCE_BY_ID_SINCE - 1)
      assert.deepEqual(responses[0].partitionResponses.filter((each) => each.baseOffset !== offset), [])
    }
    const connect = async () => {
      const client = await WireClient.open(program.port)
      return client.send(ApiVersions, {}, 0).then(() => [client], () => [])
    }
    await topic.create({}, PARTITIONS)
    await writeToAll(0)

    const crowd = []
    for (const _ of range(LIMIT)) crowd.push(...await connect())
    assert.isAbove(crowd.length, LIMIT * 0.6, "idle files made room")
    assert.isBelow(crowd.length, LIMIT)
    await writeToAll(1)
    assert.equal((await topic.fetch(0, PARTITIONS - 1)).highWatermark, 2)
    const { responses } = await topic.client.send(DeleteTopics, { topicNames: [topic.name] }, 5)
    assert.equal(responses[0].errorCode, 0)

    for (const client of crowd) client.close()
    await test.expect.poll(connect, { timeout: 10_000 }).toHaveLength(1)
    await test.expect.poll(() => readdirSync(program.dataDir).length, { timeout: 20_000 }).toBeLessThan(10)
    assert.equal(await program.stop(), 0)
  })

  it("a write that needs a thread waits out a time with no descriptor at all", async (test) => {
    const program = await startProgram({ descriptorsMax: LIMIT })
    test.onTestFinished(program.close)
    const setLimit = (soft) => execFileSync("prlimit", [`--pid=${program.pid}`, `--nofile=${soft}:`])
    const topic = new WireTopic(await WireClient.open(program.port))
    const other = new WireTopic(await WireClient.open(program.port), "other")
    await Promise.all([topic.create({ "compression.type": "gzip" }), other.create()])
    await topic.produce(S.batchOf(["x"]))

    setLimit(3)
    const large = topic.produce(S.batchOf(["x".repeat(200_000)]))
    for (const _ of range(20)) assert.match((await other.produce(S.batchOf(["x"]))).errorMessage, /ulimit -n/)
    setLimit(LIMIT)
    assert.include(await large, { errorCode: 0, baseOffset: 1 })
    assert.include(await other.produce(S.batchOf(["x"])), { errorCode: 0, baseOffset: 0 })
  })

  it("a codec that was first needed with no descriptor free works once there is one", async (test) => {
    const program = await startProgram({ descriptorsMax: LIMIT })
    test.onTestFinished(program.close)
    const setLimit = (soft) => execFileSync("prlimit", [`--pid=${program.pid}`, `--nofile=${soft}:`])
    const connect = async () => new WireTopic(await WireClient.open(program.port))
    const batches = ["snappy", "lz4", "zstd"].map((codec) => S.keyedBatch([["k", "v"]], 0, { codec }))
    const early = await Promise.all(batches.map(connect))
    await early[0].create()
    for (const topic of early) await topic.fetch()

    setLimit(3)
    const results = await Promise.allSettled(early.map((topic, at) => topic.produce(batches[at])))
    // A closed connection is tried again, where a batch that is called invalid is not.
    assert.deepEqual(results.map(({ status }) => status), ["rejected", "rejected", "rejected"])
    setLimit(LIMIT)
    const topic = await connect()
    for (const batch of batches) assert.equal((await topic.produce(batch)).errorCode, 0)
  })
})
