/** What readers see of transactions: in long polls, after upkeep, after a restart, and past the end of the index. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { ABORTS_KEPT_MAX } from "../../src/log/state/TransactionIndex.ts"
import { ABORTS_PER_READ_MAX } from "../../src/requests/fetch/readPartitions.ts"
import { DeleteGroups, ListGroups } from "../../src/schema/messages/groups.ts"
import { Fetch } from "../../src/schema/messages/records.ts"
import { buildMarker } from "../../src/schema/records/marker.ts"
import { fetchRequest, partitionsOf, valuesIn, wanting } from "../apis/requests.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { keyedBatch, seeded } from "../log/support.ts"
import { startBroker, until } from "../support/broker.ts"
import { PAUSE_MS, scripted } from "./support.ts"
import { KIP_890, OLDER, WireProducer } from "./WireProducer.ts"

const COMPACT = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 5000 }

it.effect(
  "a long poll and a session wait for the outcome, not for the records",
  scripted(async ({ run, start }) => {
    const { client, partitionOf, producer } = await start()
    const p = await producer()
    const fetch = (topics, fields) => client.send(Fetch, fetchRequest(topics, { isolationLevel: 1, ...fields }), 12)
    const { sessionId } = await fetch([wanting({ name: "t" })], { sessionEpoch: 0 })
    await p.put("a")
    expect(partitionsOf(await fetch([], { sessionId, sessionEpoch: 1 }))).toMatchObject([{
      highWatermark: 1,
      lastStableOffset: 0
    }])
    expect(partitionsOf(await fetch([], { sessionId, sessionEpoch: 2 }))).toEqual([])
    const polling = fetch([], { sessionId, sessionEpoch: 3, maxWaitMs: 30_000 })
    await run(until(() => partitionOf("t").watchers.size > 0))
    await p.put("b")
    await p.end(true)
    const [read] = partitionsOf(await polling)
    expect([read.lastStableOffset, valuesIn(read).slice(0, 2)]).toEqual([3, ["a", "b"]])
  })
)

it.effect(
  "retention waits for an open transaction, and an abort holds after its first records are gone",
  scripted(async ({ pass, start }) => {
    const { disk, producer, roll } = await start({ topicSettings: { "retention.ms": 5000 } })
    const p = await producer()
    await p.put("a")
    await roll()
    await pass(10_000)
    expect(await p.log()).toBe("a")
    p.timestamp = 10_000
    await p.put("b")
    await p.end(false)
    await p.put("c")
    await p.end(true)
    await pass(PAUSE_MS)
    const after = p.copy({ client: (await start({ disk: disk.afterPowerCut(seeded(1)) })).client })
    for (const each of [p, after]) {
      expect([(await each.fetch({ fetchOffset: 1 })).logStartOffset, await each.visible(0, 1)]).toEqual([1, "c"])
    }
  })
)

describe("compaction", () => {
  it.effect(
    "lets neither an open nor an aborted record supersede a committed one",
    scripted(async ({ pass, start }) => {
      const { producer, roll } = await start({ topicSettings: COMPACT })
      const p = await producer()
      await p.put("k=1 j=1")
      await p.end(true)
      await roll()
      await p.put("k=2")
      await roll()
      await pass(PAUSE_MS)
      expect(await p.log()).toBe("1 1 COMMIT 2")
      await p.end(false)
      await p.put("j=3")
      await p.end(true)
      await roll()
      await pass(PAUSE_MS)
      expect([await p.log(), await p.visible()]).toEqual(["1 COMMIT ABORT 3 COMMIT", "1 3"])
    })
  )

  it.effect(
    "drops a marker some time after its last record, and no later record of the producer is hidden",
    scripted(async ({ pass, start }) => {
      const { disk, producer, roll } = await start({ topicSettings: COMPACT })
      const p = await producer(OLDER)
      for (const [record, committed] of [["k=1", true], ["k=2", false], ["k=3", true], ["k=4", false]]) {
        await p.put(record)
        await p.end(committed)
      }
      await roll()
      await pass(PAUSE_MS)
      // The producer's last batch stays as a header, and so does the marker that ends it.
      expect(await p.log()).toBe("COMMIT ABORT 3 COMMIT () ABORT")
      await pass(5000)
      expect([await p.log(), await p.visible()]).toEqual(["3 COMMIT () ABORT", "3"])

      for (const hasSnapshots of [true, false]) {
        const left = disk.afterKill()
        for (const name of hasSnapshots ? [] : ["snapshot.0", "snapshot.1"]) {
          left.damage(`/data/t-0/${name}`, (bytes) => bytes.fill(0))
        }
        const after = p.copy({ client: (await start({ disk: left })).client })
        expect([await after.put("j=5"), await after.end(true), await after.visible()]).toEqual(["None", "None", "3 5"])
      }
    })
  )
})

describe("a group's offsets", () => {
  const restarted = async (start, disk, p) => p.copy({ client: (await start({ disk: disk.afterKill() })).client })

  it.effect(
    "are the same after compaction and a restart, and an aborted one never returns",
    scripted(async ({ pass, start }) => {
      const { disk, producer, roll } = await start()
      const p = await producer()
      for (const [offset, committed] of [[1, true], [2, true], [3, false]]) {
        await p.putOffset(offset)
        await p.end(committed)
      }
      expect(await (await restarted(start, disk, p)).offset()).toBe(2)
      await p.putOffset(4)
      await roll("__consumer_offsets")
      await pass(PAUSE_MS)
      const after = await restarted(start, disk, p)
      expect([await after.offset(), await after.end(false), await after.offset()]).toEqual([
        "UnstableOffsetCommit",
        "None",
        2
      ])
    })
  )

  it.effect.each(["a plain commit", "the group's deletion"])(
    "give way to %s that came later, live and after a restart",
    (later) =>
      scripted(async ({ start }) => {
        const { client, disk, producer } = await start()
        const [p, group] = [await producer(), new WireGroup(client, "t")]
        await group.commit([1])
        await p.putOffset(2)
        await (later === "a plain commit" ? group.commit([3]) : client.send(DeleteGroups, { groupIds: ["t"] }))
        for (const each of [await restarted(start, disk, p), p]) {
          expect([await each.end(true), await each.offset()]).toEqual(["None", later === "a plain commit" ? 3 : -1])
        }
        expect(await (await restarted(start, disk, p)).offset()).toBe(later === "a plain commit" ? 3 : -1)
      })()
  )

  it.effect(
    "do not expire from under a transaction",
    scripted(async ({ pass, start }) => {
      const settings = { "offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 1000 }
      const { client, producer } = await start({ settings })
      await new WireGroup(client, "t").commit([1])
      const p = await producer()
      await pass(50_000)
      await p.putOffset(2)
      await pass(20_000)
      expect([await p.end(true), await p.offset()]).toEqual(["None", 2])
      await pass(40_000)
      expect(await p.offset()).toBe(-1)
    })
  )
})

it.effect("hides every abort, however many more there are than the index keeps", () =>
  Effect.gen(function*() {
    const { client, topics } = yield* startBroker()
    yield* topics.create({ name: "t", partitionCount: 1, overrides: {} })
    const [partition] = topics.byName.get("t").partitions
    const log = yield* partition.log
    const sequences = [0, 0, 0]
    const put = (producerId, value) =>
      log.append(
        keyedBatch([[null, value]], 0, {
          producerId,
          producerEpoch: 0,
          baseSequence: sequences[producerId]++,
          transactional: true
        }),
        0
      )
    const end = (producerId, committed) =>
      log.append(buildMarker({ producerId, producerEpoch: 0, coordinatorEpoch: 0, committed }, 0), 0)

    // One long abort reaches into the index, and another ends far from its record but before the index.
    yield* put(1, "aborted late")
    yield* put(2, "aborted early")
    const committed = []
    for (let round = 0; round <= ABORTS_KEPT_MAX; round++) {
      yield* Effect.andThen(put(0, "aborted"), end(0, false))
      if (round === 10_000) yield* end(2, false)
      if (round % 5000 > 0) continue
      committed.push(`${round}`)
      yield* Effect.andThen(put(0, `${round}`), end(0, true))
    }
    yield* end(1, false)

    const reader = new WireProducer(client, KIP_890)
    expect(yield* Effect.promise(() => reader.visible())).toBe(committed.join(" "))
    const { completeFrom } = (yield* partition.ledger).producers.transactions
    expect(completeFrom).toBeGreaterThan(ABORTS_KEPT_MAX)
    const { abortedTransactions } = yield* Effect.promise(() => reader.fetch({ fetchOffset: completeFrom }))
    expect(abortedTransactions.length).toBeLessThanOrEqual(ABORTS_PER_READ_MAX + 2)
  }))

it.effect(
  "shows no aborted record when DeleteRecords overtakes a read",
  scripted(async ({ start }) => {
    const { partitionOf, producer } = await start()
    const p = await producer()
    await p.put("aborted")
    await p.end(false)
    await p.put("good")
    await p.end(true)
    const log = partitionOf("t").openedLog
    log.read = (range) => {
      delete log.read
      return Effect.tap(log.read(range), () => log.deleteBefore(2))
    }
    expect(await p.visible()).not.toContain("aborted")
  })
)

it.effect(
  "group.max.count holds for offsets in transactions",
  scripted(async ({ start }) => {
    const { client, producer } = await start({ settings: { "group.max.count": 2 } })
    const p = await producer()
    for (let n = 0; n < 20; n++) await p.putOffset(1, { groupId: `g${n}` })
    await p.end(true)
    expect((await client.send(ListGroups, {}, 3)).groups.length).toBe(2)
  })
)

it.effect(
  "a group that has only pending offsets can be deleted",
  scripted(async ({ start }) => {
    const { client, producer } = await start()
    const p = await producer()
    await p.putOffset(5)
    const answer = await client.send(DeleteGroups, { groupIds: ["t"] })
    await p.end(true)
    expect([answer.results[0].errorCode, await p.offset()]).toEqual([0, -1])
  })
)

it.effect(
  "retention frees a full disk on which an open transaction cannot be aborted",
  scripted(async ({ pass, start }) => {
    const settings = { "transaction.max.timeout.ms": 10_000 }
    const { disk, partitionOf, producer, roll } = await start({ settings, topicSettings: { "retention.ms": 5000 } })
    const p = await producer(KIP_890, "x", 10_000)
    await p.put("a".repeat(100_000))
    await roll()
    await pass(3000)
    disk.capacityBytes = disk.usedBytes
    for (let second = 3; second < 15; second++) await pass(1000)
    expect([await p.state(), partitionOf("t").openedLog.startOffset]).toEqual(["Ongoing 0", 0])
    for (let second = 15; second < 20; second++) await pass(1000)
    expect([await p.state(), partitionOf("t").openedLog.startOffset]).toEqual(["CompleteAbort 1", 1])
  })
)

it.effect.each([true, false])(
  "reads a long transaction behind the index about twice (committed: %s)",
  (committed) =>
    Effect.gen(function*() {
      const { client, topics } = yield* startBroker()
      yield* topics.create({ name: "t", partitionCount: 1, overrides: {} })
      const [partition] = topics.byName.get("t").partitions
      const log = yield* partition.log
      const producer = { producerId: 1, producerEpoch: 0, transactional: true }
      for (let baseSequence = 0; baseSequence < 128; baseSequence++) {
        yield* log.append(keyedBatch([[null, "x".repeat(65_000)]], 0, { ...producer, baseSequence }), 0)
      }
      yield* log.append(buildMarker({ ...producer, coordinatorEpoch: 0, committed }, 0), 0)
      const { producers } = yield* partition.ledger
      producers.transactions.prune({ segments: log.segments, cleaned: { upTo: Infinity } })
      producers.transactions.completeFrom = log.endOffset

      let batchCount = 0
      const readBatches = log.readBatches.bind(log)
      log.readBatches = (...range) =>
        Effect.map(readBatches(...range), (batches) => (batchCount += batches.length, batches))
      const visible = yield* Effect.promise(() => new WireProducer(client).visible())
      expect(visible.split("x".repeat(65_000)).length - 1).toBe(committed ? 128 : 0)
      expect(batchCount).toBeLessThan(3 * 128)
    })
)
