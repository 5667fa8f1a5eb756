/**
 * Exchanges whose every answer is the same from Kafka 4.4. The interop suite plays them to Kafka, and `npm test` to
 * this broker. Each is given a producer that has been initialised, on a topic of its own with two partitions.
 */
import { expect } from "vitest"
import { DescribeProducers, ListOffsets } from "../../src/schema/messages/records.ts"
import { AddPartitionsToTxn, ListTransactions, WriteTxnMarkers } from "../../src/schema/messages/transactions.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { KIP_890, nameOf, OLDER, WireProducer } from "./WireProducer.ts"

const is = async (answer, expected) => expect(await answer).toEqual(expected)
const ok = (answer) => is(answer, "None")

/** Kafka answers before its markers are written. */
const finish = async (p, committed) => {
  await ok(p.end(committed))
  while ((await p.state()).startsWith("Prepare")) continue
}

const another = async (p, transactionalId = `${p.transactionalId}-other`) => {
  const other = new WireProducer(p.client, p.protocol, transactionalId, p.topic)
  await ok(other.init())
  return other
}

const marker = async (p, fields) => {
  const markers = [{
    ...p.claim,
    committed: false,
    coordinatorEpoch: 0,
    topics: [{ name: p.topic, partitions: [0] }],
    ...fields
  }]
  return nameOf((await p.client.send(WriteTxnMarkers, { markers })).markers[0].topics[0].partitions[0])
}

const inBoth = {
  "shows a commit in every partition, and hides an abort": async (p) => {
    await ok(p.put("a"))
    await ok(p.put("b", { index: 1 }))
    await is(p.visible(), "")
    await finish(p, true)
    await ok(p.put("c"))
    await ok(p.put("d", { index: 1 }))
    await finish(p, false)
    await ok(p.put("e"))
    await finish(p, true)
    await is(p.log(), "a COMMIT c ABORT e COMMIT")
    await is(Promise.all([p.visible(), p.visible(1)]), ["a e", "b"])
    await is(p.fetch().then((read) => read.abortedTransactions), [{ producerId: p.producerId, firstOffset: 2 }])
    await is(p.fetch({ fetchOffset: 4 }).then((read) => read.abortedTransactions), [])
    await is(p.fetch({ isolationLevel: 0 }).then((read) => read.abortedTransactions), null)
  },

  "holds readers at the oldest open transaction": async (p) => {
    const other = await another(p)
    const find = async (timestamp, isolationLevel) => {
      const topics = [{ name: p.topic, partitions: [{ partitionIndex: 0, timestamp }] }]
      return (await p.client.send(ListOffsets, { isolationLevel, topics })).topics[0].partitions[0].offset
    }
    await ok(p.put("a"))
    await ok(other.put("b"))
    await finish(other, true)
    expect(await p.fetch({ isolationLevel: 0 })).toMatchObject({ highWatermark: 3, lastStableOffset: 0 })
    await is(Promise.all([find(-1, 1), find(-1, 0), find(0, 1), find(0, 0)]), [0, 3, -1, 0])
    await is(p.fetch({ fetchOffset: 2 }).then(({ errorCode, records }) => [errorCode, records.length]), [0, 0])
    await finish(p, false)
    await is(p.visible(), "b")
    await is(find(-1, 1), 4)
  },

  "aborts and fences the producer before, when a new one takes its id": async (zombie) => {
    await ok(zombie.put("a"))
    await ok(zombie.putOffset(1))
    const p = await another(zombie, zombie.transactionalId)
    await is([p.producerId, await p.state()], [zombie.producerId, "Empty 2"])
    await is(zombie.send("b"), "InvalidProducerEpoch")
    await is(zombie.send("b", { index: 1 }), "InvalidProducerEpoch")
    await is(zombie.sendOffset(2), "InvalidProducerEpoch")
    await is(Promise.all([zombie.add(), zombie.add([0], 1)]), ["ProducerFenced", "InvalidProducerEpoch"])
    await is(Promise.all([zombie.end(true), zombie.end(false), zombie.end(true, 1)]), [
      "ProducerFenced",
      "ProducerFenced",
      "InvalidProducerEpoch"
    ])
    await is(Promise.all([zombie.init(), zombie.init(60_000, 3)]), ["ProducerFenced", "InvalidProducerEpoch"])
    await is(Promise.all([p.log(), p.offset()]), ["a ABORT", -1])
  },

  "gives a producer a new epoch of its own, once however often it asks": async (p) => {
    await ok(p.put("a"))
    const late = p.copy()
    await ok(p.init())
    await ok(late.init())
    await is([p.producerEpoch, late.producerEpoch], [1, 1])
    await is(p.log(), "a ABORT")
    await is(p.copy({ producerId: p.producerId + 1 }).init(), "ProducerFenced")
  },

  "answers a repeated outcome as before, and refuses the opposite": async (p) => {
    await is(p.end(true), "InvalidTxnState")
    await ok(p.put("a"))
    const late = p.copy()
    await finish(p, true)
    await is(late.copy().end(false), "InvalidTxnState")
    await ok(late.end(true))
    await is(late.claim, p.claim)
    await is(p.log(), "a COMMIT")
  },

  "takes a repeated batch once, and no gap and no batch outside the transaction": async (p) => {
    const retry = p.copy()
    await ok(p.put("a"))
    await ok(retry.send("a"))
    await is(p.send("c", { baseSequence: 2 }), "OutOfOrderSequenceNumber")
    await is(p.send("b", { transactional: false }), "InvalidTxnState")
    await is(p.copy({ transactionalId: null }).send("b"), "TransactionalIdAuthorizationFailed")
    await is(p.log(), "a")
  },

  "refuses a producer id that is not the transactional id's": async (p) => {
    const stranger = p.copy({ producerId: p.producerId + 100_000 })
    await is(
      Promise.all([stranger.add(), stranger.send("a"), stranger.end(true)]),
      Array(3).fill("InvalidProducerIdMapping")
    )
    await is(p.copy({ transactionalId: "nobody" }).end(true), "InvalidProducerIdMapping")
    await is(p.copy({ transactionalId: "" }).end(true), "InvalidRequest")
    await is(p.init(0), "InvalidTransactionTimeout")
  },

  "puts offsets in force with their transaction, and withholds them until then": async (p) => {
    await ok(p.putOffset(5))
    await is(Promise.all([p.offset(), p.offset(false)]), ["UnstableOffsetCommit", -1])
    await finish(p, true)
    await is(p.offset(), 5)
    await ok(p.putOffset(9))
    await is(Promise.all([p.offset(), p.offset(false)]), ["UnstableOffsetCommit", 5])
    await finish(p, false)
    await is(p.offset(), 5)
  },

  "lets the offset that was sent last prevail, whichever commits first": async (p) => {
    const other = await another(p)
    await ok(p.putOffset(1))
    await ok(other.putOffset(2))
    await finish(other, true)
    await finish(p, true)
    await is(p.offset(), 2)
  },

  "takes offsets only from a current member, or from a producer that names none": async (p) => {
    await is(p.putOffset(1, { generationId: 1, memberId: "m" }), "IllegalGeneration")
    const member = await new WireGroup(p.client, p.topic).joinAlone()
    await is(p.putOffset(1, { ...member, memberId: "m" }), "UnknownMemberId")
    await is(p.putOffset(1, { ...member, generationId: member.generationId + 1 }), "IllegalGeneration")
    await ok(p.putOffset(1, member))
    await ok(p.putOffset(2))
    await finish(p, true)
    await is(p.offset(), 2)
  },

  "describes and lists a transaction, and its producer": async (p) => {
    const list = async (filter) => {
      const { errorCode, transactions, unknownStates } = await p.client.send(ListTransactions, {
        producerIds: [p.producerId],
        ...filter
      })
      return [errorCode, ...unknownStates, ...transactions.map(({ state }) => state)]
    }
    const producers = async () =>
      (await p.client.send(DescribeProducers, { topics: [{ name: p.topic, partitionIndexes: [0] }] })).topics[0]
        .partitions[0].activeProducers
    expect(await p.describe()).toMatchObject({ state: "Empty", startedAtMs: -1, timeoutMs: 60_000, topics: [] })
    await ok(p.put("a b"))
    expect(await p.describe()).toMatchObject({ state: "Ongoing", topics: [{ name: p.topic, partitions: [0] }] })
    expect(await producers()).toMatchObject([{ lastSequence: 1, coordinatorEpoch: -1, currentTxnStartOffset: 0 }])
    await is(list({ states: ["Ongoing", "Odd"] }), [0, "Odd", "Ongoing"])
    await is(list({ states: ["Empty"] }), [0])
    await is(list({ olderThanMs: 3_600_000 }), [0])
    await is(Promise.all([list({ idPattern: `${p.transactionalId[0]}.*` }), list({ idPattern: "." })]), [
      [0, "Ongoing"],
      [0]
    ])
    await is(list({ idPattern: "(" }), [128])
    await finish(p, true)
    expect(await p.describe()).toMatchObject({ state: "CompleteCommit", topics: [] })
    expect(await producers()).toMatchObject([{
      producerEpoch: p.producerEpoch,
      coordinatorEpoch: 0,
      currentTxnStartOffset: -1
    }])
    await is(p.copy({ transactionalId: "nobody" }).state(), "TransactionalIdNotFound")
  }
}

const older = {
  "takes no batch and no offset for a partition that was not added": async (p) => {
    await is(p.send("a"), "InvalidTxnState")
    await ok(p.add([1]))
    await is(p.send("a", { version: 11 }), "TransactionAbortable")
    await ok(p.putOffset(1))
    await finish(p, true)
    await is(p.sendOffset(2), "InvalidTxnState")
    await is(p.sendOffset(2, {}, 4), "TransactionAbortable")
    await is(Promise.all([p.log(), p.log(1)]), ["", "COMMIT"])
  },

  "lets no late batch open a transaction that nobody will end": async (p) => {
    await ok(p.put("a"))
    await finish(p, false)
    await is(p.send("b"), "InvalidTxnState")
    await is(p.fetch().then(({ lastStableOffset }) => lastStableOffset), 2)
  },

  "adds no partition if one of them is unknown": async (p) => {
    await is(p.add([0, 7]), "OperationNotAttempted UnknownTopicOrPartition")
    await is(p.copy({ topic: "__transaction_state" }).add(), "TopicAuthorizationFailed")
    await is(p.state(), "Empty 0")
  },

  "tells a broker which partitions belong to the transaction": async (p) => {
    await ok(p.add([1]))
    const transactions = [{ ...p.claim, verifyOnly: true, topics: [{ name: p.topic, partitions: [0, 1] }] }]
    const { partitions } = (await p.client.send(AddPartitionsToTxn, { transactions })).transactions[0].topics[0]
    await is(partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex).map(nameOf), [
      "TransactionAbortable",
      "None"
    ])
  },

  "refuses the marker of a former coordinator or epoch": async (p) => {
    await ok(p.init())
    await ok(p.put("a"))
    await is(marker(p, { producerEpoch: 0 }), "InvalidProducerEpoch")
    await ok(marker(p, { coordinatorEpoch: 3 }))
    await is(marker(p, { coordinatorEpoch: 2 }), "TransactionCoordinatorFenced")
    await is(marker(p, { topics: [{ name: p.topic, partitions: [7] }] }), "UnknownTopicOrPartition")
    await is(p.log(), "a ABORT")
  }
}

const kip890 = {
  "lets no late request of one transaction into the next": async (p) => {
    await ok(p.put("a"))
    const late = p.copy()
    await finish(p, false)
    await ok(p.put("b"))
    await is(late.send("c"), "InvalidProducerEpoch")
    await is(late.send("c", { index: 1 }), "InvalidProducerEpoch")
    await is(late.sendOffset(1), "InvalidProducerEpoch")
    await is(late.end(false), "ProducerFenced")
    await is(marker(p, { transactionVersion: 2 }), "InvalidProducerEpoch")
    await is(Promise.all([p.log(), p.state()]), ["a ABORT b", "Ongoing 1"])
  },

  "raises the epoch for an abort with nothing open, and refuses such a commit": async (p) => {
    await finish(p, false)
    await is(p.state(), "CompleteAbort 1")
    await is(p.end(true), "InvalidTxnState")
    await finish(p, false)
    await is(p.producerEpoch, 2)
  },

  "begins each transaction at sequence 0": async (p) => {
    await is(p.send("a", { baseSequence: 1 }), "OutOfOrderSequenceNumber")
    await ok(p.put("a"))
    await finish(p, true)
    await is(p.send("b", { baseSequence: 1 }), "OutOfOrderSequenceNumber")
  }
}

export const scenarios = [[OLDER, { ...inBoth, ...older }], [KIP_890, { ...inBoth, ...kip890 }]].flatMap((
  [protocol, plays]
) => Object.entries(plays).map(([name, play]) => ({ name: `${name}, under ${protocol.name}`, protocol, play })))
