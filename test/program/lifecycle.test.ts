import { describe, expect, it, onTestFinished } from "vitest"
import { Fetch, Produce } from "../../src/schema/messages/records.ts"
import { CreateTopics, Metadata } from "../../src/schema/messages/topics.ts"
import { batchOf, fetchRequest, partitionsOf, produceRequest, resultOf, valuesIn, wanting } from "../apis/requests.ts"
import { range, seeded } from "../log/support.ts"
import { startProgram } from "../support/program.ts"
import { WireClient } from "../support/WireClient.ts"

const PARTITIONS = 4
/** As many as a partition remembers. */
const IN_FLIGHT = 5
const BATCH_RECORDS = 3

const start = async (dataDir) => {
  const program = await startProgram({ dataDir })
  onTestFinished(() => program.close())
  return { program, client: await WireClient.open(program.port) }
}

const createTopic = async (client) => {
  const configs = [{ name: "segment.bytes", value: String(2 ** 20) }, { name: "retention.ms", value: "-1" }]
  const { topics } = await client.send(CreateTopics, { topics: [{ name: "t", numPartitions: PARTITIONS, configs }] })
  return { name: "t", topicId: topics[0].topicId }
}

const numbersIn = async (client, topic, partition) => {
  const numbers = []
  while (true) {
    const request = fetchRequest([wanting(topic, [{ partition, fetchOffset: numbers.length }])])
    const [data] = partitionsOf(await client.send(Fetch, request))
    expect(data.errorCode).toBe(0)
    if (numbers.length === data.highWatermark) return numbers
    numbers.push(...valuesIn(data).map(Number))
  }
}

/** An idempotent producer of the numbers from 0, on one partition. It sends again whatever was not acknowledged. */
class Counter {
  acknowledged = 0

  constructor(topic, index) {
    this.topic = topic
    this.index = index
  }

  /** Keeps its pipeline full until the connection closes. */
  async run(port, onAcknowledged) {
    const client = await WireClient.open(port)
    const inFlight = []
    while (true) {
      while (inFlight.length < IN_FLIGHT) {
        inFlight.push(this.#send(client, this.acknowledged + inFlight.length * BATCH_RECORDS))
      }
      const result = await inFlight.shift()
      if (result === undefined) return
      expect(result).toMatchObject({ errorCode: 0, baseOffset: this.acknowledged })
      this.acknowledged += BATCH_RECORDS
      onAcknowledged()
    }
  }

  #send(client, from) {
    const values = range(BATCH_RECORDS, from).map((number) => String(number).padEnd(2000))
    const batch = batchOf(values, { producerId: this.index, producerEpoch: 0, baseSequence: from })
    const request = produceRequest(this.topic, batch, { index: this.index, acks: this.index % 2 === 0 ? -1 : 1 })
    return client.send(Produce, request).then(resultOf, () => undefined)
  }
}

/** Signals the program in the middle of the load, and yields its exit code. */
const loadUntil = async (program, counters, acknowledgements, signal) => {
  const before = counters.map(({ acknowledged }) => acknowledged)
  let exited
  const onAcknowledged = () => {
    const areAllBusy = counters.every(({ acknowledged }, index) => acknowledged > before[index])
    if (areAllBusy && --acknowledgements <= 0) exited ??= program.stop(signal)
  }
  await Promise.all(counters.map((counter) => counter.run(program.port, onAcknowledged)))
  expect(exited, program.output()).toBeDefined()
  return exited
}

describe("the built program", () => {
  it("answers the first request that follows its ready line, on a new folder and on a used one", async () => {
    const first = await start()
    const { brokers, clusterId, topics: [created] } = await first.client.send(Metadata, { topics: [{ name: "t" }] })
    expect([brokers, created]).toMatchObject([[{ port: first.program.port }], { errorCode: 0, partitions: [{}] }])
    await first.client.send(Produce, produceRequest(created, batchOf(["0"])))
    await first.program.stop("SIGKILL")

    const { client } = await start(first.program.dataDir)
    expect(await numbersIn(client, created, 0)).toEqual([0])
    expect((await client.send(Metadata, { topics: [] })).clusterId).toBe(clusterId)
  })

  it("has every acknowledged record, once and in order, after each of several kills under load", async () => {
    const random = seeded(9)
    let { client, program } = await start()
    const topic = await createTopic(client)
    const counters = range(PARTITIONS).map((index) => new Counter(topic, index))
    for (let kills = 0; kills < 5; kills++) {
      await loadUntil(program, counters, 50 + random() * 400, "SIGKILL")
      ;({ client, program } = await start(program.dataDir))
      for (const { acknowledged, index } of counters) {
        const numbers = await numbersIn(client, topic, index)
        expect(numbers.length).toBeGreaterThanOrEqual(acknowledged)
        expect(numbers).toEqual(range(numbers.length))
      }
    }
  })

  it.each(["SIGTERM", "SIGINT"])("answers what it has taken in and exits with 0 on %s", async (signal) => {
    const { client, program } = await start()
    const topic = await createTopic(client)
    const [idle, ...counters] = range(PARTITIONS).map((index) => new Counter(topic, index))
    const poll = client.send(Fetch, fetchRequest([wanting(topic, [{ partition: idle.index }])], { maxWaitMs: 600_000 }))

    expect(await loadUntil(program, counters, 200, signal)).toBe(0)
    expect(partitionsOf(await poll)).toMatchObject([{ errorCode: 0, highWatermark: 0 }])
    expect(program.output()).not.toMatch(/WARN|ERROR|FATAL/)

    // Nothing was stored without its answer being sent, and there is no torn tail to report.
    const after = await start(program.dataDir)
    for (const { acknowledged, index } of counters) {
      expect(await numbersIn(after.client, topic, index)).toEqual(range(acknowledged))
    }
    expect(after.program.output()).not.toMatch(/WARN|ERROR|FATAL/)
  })
})
