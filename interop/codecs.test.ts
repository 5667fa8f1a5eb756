/** Every client writes with every codec that it has, and every client reads all of it back. */
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, describe, it } from "vitest"
import type { Client, Codec, Consumed } from "./clients/Client.ts"
import { clients, prepareClients } from "./clients/clients.ts"
import { createTopics, withAdmin } from "./support/admin.ts"
import { type Broker, isCluster, startBroker } from "./support/broker.ts"
import { kafkaTool } from "./support/java.ts"
import { eventually } from "./support/process.ts"

const PARTITIONS = 2
const RECORDS = 60

const writes = clients.flatMap((client) =>
  client.codecs.map((codec) => {
    const topic = `${client.name}-${codec}`
    // Every value shrinks, since clients send a batch plain if it does not. One spans several blocks of any codec.
    const records = Array.from({ length: RECORDS }, (_, index) => ({
      key: `${topic}/${index}`,
      value: `value-${index}-`.repeat(index === 7 ? 20_000 : 50)
    }))
    return { client, codec, topic, records }
  })
)

/** `@platformatic/kafka` cannot undo the xerial framing of snappy, whichever broker it comes from. */
const writersOfRawSnappy = ["confluent-kafka", "kcat", "franz-go", "platformatic"]
const canRead = (reader: Client, writer: Client, codec: Codec) =>
  reader.codecs.includes(codec)
  && (reader.name !== "platformatic" || codec !== "snappy" || writersOfRawSnappy.includes(writer.name))

let broker: Broker

beforeAll(async () => {
  await prepareClients()
  broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0 } })
  await createTopics(broker.bootstrap, writes.map(({ topic }) => topic), PARTITIONS)
})

/** What is wrong with a reading of one topic. Each partition must be gapless, and in the order of sending. */
const faultsOf = ({ records, topic }: typeof writes[number], all: ReadonlyArray<Consumed>) => {
  const read = all.filter(({ key }) => key.startsWith(`${topic}/`))
  const faults = read.length === RECORDS ? [] : [`${topic} has ${read.length} records`]
  for (let partition = 0; partition < PARTITIONS; partition++) {
    const own = read.filter((record) => record.partition === partition)
    const sent = records.filter(({ key }) => own.some((record) => record.key === key))
    const wrong = own.filter(({ key, offset, origin, value }, index) =>
      offset !== index || key !== sent[index]?.key || value !== sent[index].value || origin !== "interop"
    )
    faults.push(...wrong.map(({ key, offset }) => `${key} is wrong at offset ${offset}`))
  }
  return new Set(read.map(({ key }) => key)).size === read.length ? faults : [...faults, `${topic} repeats a record`]
}

describe("producing", () => {
  it.concurrent.for(writes)("$topic", async ({ client, codec, records, topic }, { expect }) => {
    await client.produce(broker.bootstrap, topic, codec, records)
    const ends = await withAdmin(broker.bootstrap, (admin) => admin.fetchTopicOffsets(topic))
    expect(ends.reduce((sum, { high }) => sum + Number(high), 0)).toBe(RECORDS)
  })
})

describe("consuming what every client wrote", () => {
  it.concurrent.for(clients)("$name", async (client, { expect }) => {
    const readable = writes.filter((write) => canRead(client, write.client, write.codec))
    const member = await client.consume(broker.bootstrap, client.name, "eager", readable.map(({ topic }) => topic))
    await eventually(
      () => `${readable.length * RECORDS} records; it has ${member.records.length}\n${member.child.stderr()}`,
      () => member.records.length >= readable.length * RECORDS || member.child.hasExited()
    )
    await member.leave()
    expect(readable.flatMap((write) => faultsOf(write, member.records))).toEqual([])
  })
})

// A cluster has no segment files.
describe.skipIf(isCluster)("Kafka's DumpLogSegments", () => {
  let dumps: Array<string>

  beforeAll(async () => {
    await broker.stop()
    const files = readdirSync(broker.dataDir, { recursive: true, encoding: "utf8" })
      .filter((file) => file.endsWith(".log") && writes.some(({ topic }) => file.startsWith(`${topic}-`)))
      .map((file) => join(broker.dataDir, file))
    const output = await kafkaTool("org.apache.kafka.tools.DumpLogSegments", [
      "--print-data-log",
      "--files",
      files.join(",")
    ])
    dumps = output.split(/^Dumping /m)
  })

  it.for(writes)("finds $topic stored in its codec", (write, { expect }) => {
    const read = Array.from({ length: PARTITIONS }, (_, partition) => {
      const dump = dumps.filter((text) => text.startsWith(join(broker.dataDir, `${write.topic}-${partition}/`))).join(
        ""
      )
      const batches = [...dump.matchAll(/compresscodec: (\w+) .*isvalid: (\w+)/g)].map((match) =>
        `${match[1]} ${match[2]}`
      )
      expect(new Set(batches)).toEqual(new Set([`${write.codec} true`]))
      expect(dump).not.toMatch(/invalid bytes|Non-consecutive/)
      return [...dump.matchAll(/^\| offset: (\d+) .* headerKeys: \[origin\] key: (\S+) payload: (\S+)$/gm)]
        .map(([, offset, key, value]) => ({ partition, offset: Number(offset), key, value, origin: "interop" }))
    })
    expect(faultsOf(write, read.flat())).toEqual([])
  })
})
