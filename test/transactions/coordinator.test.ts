/** The coordinator's timers, limits and failures, in a whole broker on TestClock. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { WINDOW_BYTES } from "../../src/coordinators/shardLog.ts"
import { MARKER_WAIT_MS_MAX } from "../../src/layers/TransactionCoordinatorLive.ts"
import { DeleteTopics } from "../../src/schema/messages/topics.ts"
import { buildBatch } from "../../src/schema/records/buildBatch.ts"
import { State } from "../../src/schema/TransactionRecord.ts"
import { endTransaction } from "../../src/transactions/state/end.ts"
import { enlist } from "../../src/transactions/state/enlist.ts"
import { CONCURRENT, EPOCH_MAX } from "../../src/transactions/state/identity.ts"
import { initProducer } from "../../src/transactions/state/init.ts"
import { ENLISTED_PARTITIONS_MAX, ID_LENGTH_MAX } from "../../src/transactions/state/TransactionShard.ts"
import { seeded } from "../log/support.ts"
import { until } from "../support/broker.ts"
import { scripted } from "./support.ts"
import { KIP_890, OLDER, WireProducer } from "./WireProducer.ts"

const TIMEOUT_MS = 10_000

describe.each([OLDER, KIP_890])("under $name", (protocol) => {
  it.effect(
    "a transaction times out from its first write, and its producer may then go on",
    scripted(async ({ pass, start }) => {
      const p = await (await start()).producer(protocol, "x", TIMEOUT_MS)
      await pass(5 * TIMEOUT_MS)
      await p.put("a")
      await pass(TIMEOUT_MS - 1)
      await p.putOffset(1)
      expect(await p.state()).toBe("Ongoing 0")
      await pass(1)
      expect([await p.state(), await p.log(), await p.offset()]).toEqual(["CompleteAbort 1", "a ABORT", -1])
      expect(await p.send("b")).toBe("InvalidProducerEpoch")
      expect(await p.end(true)).toBe(protocol === OLDER ? "ProducerFenced" : "InvalidTxnState")
      expect(await (protocol === OLDER ? p.init() : p.end(false))).toBe("None")
      expect([await p.put("c"), await p.end(true), await p.visible()]).toEqual(["None", "None", "c"])
    })
  )

  it.effect(
    "a restart keeps an open transaction, its offsets and its deadline, with nobody asking",
    scripted(async ({ pass, start }) => {
      const before = await start()
      const [slow, quick] = [
        await before.producer(protocol, "slow", TIMEOUT_MS),
        await before.producer(protocol, "quick")
      ]
      await slow.put("a")
      await quick.put("b")
      await quick.putOffset(7)
      await pass(4000)
      const { client } = await start({ disk: before.disk.afterPowerCut(seeded(1)) })
      const p = quick.copy({ client })
      expect([await p.offset(), await p.send("c")]).toEqual(["UnstableOffsetCommit", "None"])
      await pass(TIMEOUT_MS - 4001)
      expect(await p.log()).toBe("a b c")
      await pass(1)
      expect(await p.log()).toBe("a b c ABORT")
      expect([await p.end(true), await p.visible(), await p.offset()]).toEqual(["None", "b c", 7])
    })
  )

  it.effect(
    "a power cut at any sync of a commit leaves all of the transaction or none",
    scripted(async ({ pass, start }) => {
      const { disk, producer } = await start()
      const p = await producer(protocol, "x", TIMEOUT_MS)
      await p.put("a")
      await p.put("b", { index: 1 })
      await p.putOffset(3)
      const random = seeded(2)
      const cuts = []
      let isAcknowledged = false
      const cut = () => void cuts.push({ left: disk.afterPowerCut(random), isAcknowledged })
      disk.syncDelay = () => Effect.andThen(Effect.sync(() => [cut(), cut()]), Effect.yieldNow)
      cut()
      await p.copy().end(true)
      isAcknowledged = true
      cut()
      await p.state()

      const outcomes = new Set()
      for (const { isAcknowledged, left } of cuts.splice(0)) {
        const after = p.copy({ client: (await start({ disk: left })).client })
        await pass(TIMEOUT_MS)
        const outcome = [
          await after.visible(),
          await after.visible(1),
          await after.offset(),
          (await after.describe()).state
        ].join()
        expect(isAcknowledged ? ["a,b,3,CompleteCommit"] : ["a,b,3,CompleteCommit", ",,-1,CompleteAbort"]).toContain(
          outcome
        )
        outcomes.add(outcome)
      }
      expect(outcomes.size).toBe(2)
    })
  )

  it.effect(
    "a producer that runs out of epochs gets a new id, even if it misses the answer",
    scripted(async ({ start }) => {
      const { inShard, producer } = await start()
      const p = await producer(protocol)
      await inShard((shard) => shard.record("x", { ...shard.transactions.get("x"), producerEpoch: EPOCH_MAX }))
      p.producerEpoch = EPOCH_MAX
      await p.put("a")
      const [late, renew] = [p.copy(), (each) => protocol === OLDER ? each.init() : each.end(true)]
      if (protocol === OLDER) await p.end(true)
      const formerId = p.producerId
      expect([await renew(p), await renew(late)]).toEqual(["None", "None"])
      expect([p.producerEpoch, p.producerId > formerId, late.claim]).toEqual([0, true, p.claim])
      expect([await p.put("b"), await p.end(true), await p.visible()]).toEqual(["None", "None", "a b"])
    })
  )

  it.effect(
    "so does one whose last epoch times out",
    scripted(async ({ pass, start }) => {
      const { inShard, producer } = await start()
      const p = await producer(protocol, "x", TIMEOUT_MS)
      await inShard((shard) => shard.record("x", { ...shard.transactions.get("x"), producerEpoch: EPOCH_MAX }))
      p.producerEpoch = EPOCH_MAX
      await p.put("a")
      await pass(TIMEOUT_MS)
      expect(await p.copy({ producerEpoch: EPOCH_MAX + 1 }).add()).toBe("ProducerFenced")
      expect([await (protocol === OLDER ? p.init() : p.end(false)), p.producerEpoch]).toEqual(["None", 0])
      expect([await p.put("b"), await p.end(true), await p.visible()]).toEqual(["None", "None", "b"])
    })
  )

  it.effect(
    "pipelined batches keep their order while the first waits for the coordinator",
    scripted(async ({ start }) => {
      const p = await (await start()).producer(protocol)
      if (protocol === OLDER) await p.add()
      const sent = ["a", "b", "c", "d", "e"].map((value, baseSequence) => p.send(value, { baseSequence }))
      expect([...await Promise.all(sent), await p.log()]).toEqual([...Array(5).fill("None"), "a b c d e"])
    })
  )
})

it.effect(
  "an id expires once it has been idle, and not while its transaction is open",
  scripted(async ({ pass, start }) => {
    const settings = { "transactional.id.expiration.ms": 30_000 }
    const { disk, producer } = await start({ settings })
    const [idle, busy] = [await producer(KIP_890, "idle"), await producer(KIP_890, "busy")]
    await busy.put("a")
    await pass(29_999)
    expect(await idle.state()).toBe("Empty 0")
    await pass(1)
    expect([await idle.state(), await idle.put("b"), await busy.end(true)]).toEqual([
      "TransactionalIdNotFound",
      "InvalidProducerIdMapping",
      "None"
    ])
    const { client } = await start({ disk: disk.afterKill() })
    expect(await idle.copy({ client }).state()).toBe("TransactionalIdNotFound")
    const formerId = idle.producerId
    expect([await idle.init(), idle.producerId > formerId]).toEqual(["None", true])
    await pass(30_000)
    expect(await busy.state()).toBe("TransactionalIdNotFound")
  })
)

it.effect(
  "a transaction's data is synced before it is acknowledged, whatever its acks",
  scripted(async ({ run, start }) => {
    const { disk, partitionOf, producer } = await start()
    const [p, other] = [await producer(), await producer(KIP_890, "other")]
    await p.put("a")
    const syncs = Latch.makeUnsafe()
    disk.syncDelay = () => syncs.await
    let answer
    const sending = p.send("b", { acks: 1 }).then((name) => answer = name)
    await run(until(() => partitionOf("t").openedLog.endOffset === 2))
    expect([await other.log(), answer]).toEqual(["a", undefined])
    syncs.openUnsafe()
    expect(await sending).toBe("None")
  })
)

it.effect(
  "a decided transaction outlasts a partition that takes no marker, and holds back the next",
  scripted(async ({ pass, run, start }) => {
    const { inShard, partitionOf, producer } = await start()
    const p = await producer()
    await p.put("a")
    const partition = partitionOf("t")
    let attempts = 0
    partition.appendMarker = () => Effect.suspend(() => (attempts++, Effect.fail({ _tag: "Refusal", errorCode: 56 })))
    const ending = p.end(true)
    await run(until(() => attempts > 0))
    await pass(MARKER_WAIT_MS_MAX)
    expect([await ending, await p.state(), await p.visible()]).toEqual(["None", "PrepareCommit 1", ""])

    let answer
    void p.put("b").then((name) => answer = name)
    while (answer === undefined) await Promise.all([inShard(() => {}), pass(MARKER_WAIT_MS_MAX)])
    expect(answer).toBe("ConcurrentTransactions")
    delete partition.appendMarker
    await pass(2000)
    expect([await p.put("b"), await p.log(), await p.visible()]).toEqual(["None", "a COMMIT b", "a"])
  })
)

it.effect(
  "a decision that cannot be stored is taken back, and a timeout is tried again",
  scripted(async ({ pass, start }) => {
    const { partitionOf, producer } = await start()
    const p = await producer(KIP_890, "x", TIMEOUT_MS)
    await p.put("a")
    const partition = partitionOf("__transaction_state")
    let attempts = 0
    partition.append = () => Effect.suspend(() => (attempts++, Effect.fail({ _tag: "Refusal", errorCode: 56 })))
    expect([await p.end(true), await p.send("b", { index: 1 })]).toEqual([
      "CoordinatorNotAvailable",
      "NotEnoughReplicas"
    ])
    expect([await p.state(), await p.log()]).toEqual(["Ongoing 0", "a"])
    await pass(TIMEOUT_MS)
    expect(attempts).toBe(3)
    delete partition.append
    await pass(1000)
    expect([await p.state(), await p.log()]).toEqual(["CompleteAbort 1", "a ABORT"])
  })
)

it.effect(
  "a transaction completes though one of its topics is deleted",
  scripted(async ({ start }) => {
    const { client, producer } = await start()
    const p = await producer()
    await p.put("a")
    await client.send(DeleteTopics, { topicNames: ["t"], timeoutMs: 0 }, 5)
    expect([await p.end(true), await p.state()]).toEqual(["None", "CompleteCommit 1"])
  })
)

it.effect(
  "ids and their partitions have limits",
  scripted(async ({ start }) => {
    const { client, inShard, producer } = await start({ settings: { "transactional.id.max.count": 1 } })
    const p = await producer()
    expect(await new WireProducer(client, KIP_890, "y").init()).toBe("PolicyViolation")
    expect(await new WireProducer(client, KIP_890, "y".repeat(ID_LENGTH_MAX + 1)).init()).toBe("InvalidRequest")
    expect(await p.init()).toBe("None")
    await inShard((shard) => shard.partitionCount += ENLISTED_PARTITIONS_MAX - 1)
    expect([await p.put("a"), await p.put("b", { index: 1 })]).toEqual(["None", "PolicyViolation"])
    expect([await p.end(true), await p.put("b", { index: 1 })]).toEqual(["None", "None"])
  })
)

it.effect(
  "a restart gives an open transaction its own deadline, not that of one before it",
  scripted(async ({ pass, run, start }) => {
    const { disk, partitionOf, producer } = await start()
    const p = await producer(KIP_890, "x", 10_000)
    await p.put("a")
    // Stands for other ids' traffic: it ends the first window of the load.
    await run(
      partitionOf("__transaction_state").append(
        buildBatch([{ timestamp: 0, key: Uint8Array.of(0, 9), value: new Uint8Array(WINDOW_BYTES) }])
      )
    )
    await p.end(true)
    await pass(60_000)
    await p.put("b")
    const after = p.copy({ client: (await start({ disk: disk.afterKill() })).client })
    await after.state()
    await pass(1)
    expect([await after.state(), await after.end(true)]).toEqual(["Ongoing 1", "None"])
  })
)

it.effect(
  "a late InitProducerId does not erase a commit whose answer was lost",
  scripted(async ({ start }) => {
    const p = await (await start()).producer(OLDER)
    const late = p.copy()
    await p.init()
    await p.put("a")
    await p.copy().end(true)
    await late.init()
    expect([await p.end(true), await p.visible()]).toEqual(["None", "a"])
  })
)

it.effect(
  "a new producer id is told to wait, not refused, while the markers of its last are on their way",
  scripted(async ({ start }) => {
    const { inShard, producer } = await start()
    const { claim } = await producer()
    const answers = await inShard((shard) => {
      shard.record("x", { ...shard.transactions.get("x"), producerEpoch: EPOCH_MAX, state: State.Ongoing })
      const request = { ...claim, committed: true, raisesEpoch: true, transactionTimeoutMs: 1, topics: [] }
      const next = { ...request, ...endTransaction(shard, { ...request, producerEpoch: EPOCH_MAX }, 777) }
      return [next.producerId, ...[enlist, endTransaction, initProducer].map((decide) => decide(shard, next, 778))]
    })
    expect(answers).toEqual([777, CONCURRENT, CONCURRENT, CONCURRENT])
  })
)
