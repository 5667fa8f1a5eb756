/** A transactional producer that does only what it is told. Its methods yield the name of the error, or "None". */
import { FindCoordinator, OffsetFetch } from "../../src/schema/messages/groups.ts"
import { Fetch, Produce } from "../../src/schema/messages/records.ts"
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  DescribeTransactions,
  EndTxn,
  InitProducerId,
  TxnOffsetCommit
} from "../../src/schema/messages/transactions.ts"
import * as Header from "../../src/schema/records/BatchHeader.ts"
import { outcomeOf } from "../../src/schema/records/marker.ts"
import { readRecords } from "../../src/schema/records/readRecords.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { batchesIn, fetchRequest, partitionsOf, produceRequest, resultOf, wanting } from "../apis/requests.ts"
import { keyedBatch } from "../log/support.ts"

export const OLDER = { name: "the older protocol", produce: 9, offsets: 3, end: 3 }
export const KIP_890 = { name: "KIP-890", produce: 12, offsets: 5, end: 5 }

const NAMES = new Map(Object.entries(ErrorCode).map(([name, code]) => [code, name]))
export const nameOf = ({ errorCode }) => NAMES.get(errorCode) ?? errorCode

const firstPartition = ({ topics }) => topics[0].partitions[0]

export class WireProducer {
  producerId = -1
  producerEpoch = -1
  sequences = {}
  timestamp = 0

  /** It writes to `topic`, and commits offsets for a group of the same name. */
  constructor(client, protocol = KIP_890, transactionalId = "x", topic = "t") {
    Object.assign(this, { client, protocol, transactionalId, topic })
  }

  /** One that stays as this one is now: a zombie, or the source of a late request. */
  copy(fields = {}) {
    return Object.assign(new WireProducer(), this, { sequences: { ...this.sequences } }, fields)
  }

  get claim() {
    const { producerEpoch, producerId, transactionalId } = this
    return { transactionalId, producerId, producerEpoch }
  }

  #adopt(answer) {
    const { producerEpoch, producerId } = answer
    if (answer.errorCode === 0 && producerId >= 0) Object.assign(this, { producerId, producerEpoch, sequences: {} })
    return nameOf(answer)
  }

  async init(transactionTimeoutMs = 60_000, version = 4) {
    await this.client.send(FindCoordinator, { key: this.transactionalId, keyType: 1 }, 3)
    return this.#adopt(await this.client.send(InitProducerId, { ...this.claim, transactionTimeoutMs }, version))
  }

  async add(partitions = [0], version = 3) {
    const { topics } = await this.client.send(AddPartitionsToTxn, {
      ...this.claim,
      topics: [{ name: this.topic, partitions }]
    }, version)
    return topics[0].partitions.toSorted((a, b) => a.partitionIndex - b.partitionIndex).map(nameOf).join(" ")
  }

  /** A record is "key=value", or a word that is both. */
  async send(text, { acks = -1, index = 0, version = this.protocol.produce, ...options } = {}) {
    const pairs = text.split(" ").map((record) => [record.split("=")[0], record.split("=").at(-1)])
    const baseSequence = this.sequences[index] ?? 0
    const batch = keyedBatch(pairs, this.timestamp, { ...this.claim, baseSequence, transactional: true, ...options })
    const request = {
      transactionalId: this.transactionalId,
      ...produceRequest({ name: this.topic }, batch, { acks, index })
    }
    const result = resultOf(await this.client.send(Produce, request, version))
    if (result.errorCode === 0) this.sequences[index] = baseSequence + pairs.length
    return nameOf(result)
  }

  /** `send`, after whatever the protocol asks first. */
  async put(text, options = {}) {
    const added = this.protocol === OLDER ? await this.add([options.index ?? 0]) : "None"
    return added === "None" ? this.send(text, options) : added
  }

  async sendOffset(committedOffset, member = {}, version = this.protocol.offsets) {
    const topics = [{ name: this.topic, partitions: [{ partitionIndex: 0, committedOffset }] }]
    return nameOf(
      firstPartition(
        await this.client.send(TxnOffsetCommit, { ...this.claim, groupId: this.topic, topics, ...member }, version)
      )
    )
  }

  async putOffset(offset, member = {}) {
    await this.client.send(FindCoordinator, { key: this.topic, keyType: 0 }, 3)
    const added = this.protocol === OLDER
      ? nameOf(await this.client.send(AddOffsetsToTxn, { ...this.claim, groupId: this.topic }, 3))
      : "None"
    return added === "None" ? this.sendOffset(offset, member) : added
  }

  async end(committed, version = this.protocol.end) {
    return this.#adopt(await this.client.send(EndTxn, { ...this.claim, committed }, version))
  }

  async describe() {
    return (await this.client.send(DescribeTransactions, { transactionalIds: [this.transactionalId] })).transactions[0]
  }

  async state() {
    const described = await this.describe()
    return described.errorCode === 0 ? `${described.state} ${described.producerEpoch}` : nameOf(described)
  }

  async offset(requireStable = true) {
    const topics = [{ name: this.topic, partitionIndexes: [0] }]
    const found = firstPartition(await this.client.send(OffsetFetch, { groupId: this.topic, topics, requireStable }, 7))
    return found.errorCode === 0 ? found.committedOffset : nameOf(found)
  }

  async fetch({ isolationLevel = 1, maxWaitMs = 0, ...partition } = {}) {
    const request = fetchRequest([wanting({ name: this.topic }, [partition])], { isolationLevel, maxWaitMs })
    return partitionsOf(await this.client.send(Fetch, request, 12))[0]
  }

  /** Every batch, with markers spelt out. */
  async log(partition = 0, fetchOffset = 0) {
    const { records } = await this.fetch({ isolationLevel: 0, partition, fetchOffset })
    return batchesIn(records).map((batch) =>
      Header.isControl(batch) ? outcomeOf(batch).committed ? "COMMIT" : "ABORT" : valuesOf(batch).join(" ") || "()"
    ).join(" ")
  }

  /** What a consumer of committed records gets, by the way that Kafka's own drops aborted ones. */
  async visible(partition = 0, from = 0) {
    const values = []
    for (let fetchOffset = from;;) {
      const { abortedTransactions, records } = await this.fetch({ partition, fetchOffset })
      const batches = batchesIn(records)
      if (batches.length === 0) return values.join(" ")
      const ahead = abortedTransactions.toSorted((a, b) => b.firstOffset - a.firstOffset)
      const aborting = new Set()
      for (const batch of batches) {
        while (ahead.at(-1)?.firstOffset <= Header.lastOffset(batch)) aborting.add(ahead.pop().producerId)
        if (!Header.isControl(batch)) values.push(...aborting.has(Header.producerId(batch)) ? [] : valuesOf(batch))
        else if (!outcomeOf(batch).committed) aborting.delete(Header.producerId(batch))
      }
      fetchOffset = Header.lastOffset(batches.at(-1)) + 1
    }
  }
}

const valuesOf = (batch) => readRecords(batch).map(({ value }) => Buffer.from(value).toString())
