/** The story that clients.test.ts describes. */
import { Kafka, logLevel, Partitioners } from "kafkajs"

const [bootstrap, name] = process.argv.slice(2)
const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING })

const openProducer = async () => {
  const producer = kafka.producer({ transactionalId: name, createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  return producer
}

const begin = async (producer, value, offset) => {
  const transaction = await producer.transaction()
  await transaction.send({ topic: name, messages: [{ value }] })
  const topics = [{ topic: name, partitions: [{ partition: 0, offset }] }]
  if (offset !== undefined) await transaction.sendOffsets({ consumerGroupId: name, topics })
  return transaction
}

const first = await openProducer()
await (await begin(first, "committed", "1")).commit()
await (await begin(first, "aborted", "2")).abort()

const zombie = await begin(first, "zombie")
const last = await begin(await openProducer(), "last")
await zombie.commit().catch((error) => console.log(error.type === "INVALID_PRODUCER_EPOCH" ? "fenced" : error))
await last.commit()

const admin = kafka.admin()
await admin.connect()
console.log("offset", (await admin.fetchOffsets({ groupId: name, topics: [name] }))[0].partitions[0].offset)

const consumer = kafka.consumer({ groupId: `${name}-reader` })
await consumer.subscribe({ topic: name, fromBeginning: true })
await consumer.run({
  eachMessage: async ({ message }) => {
    console.log("read", String(message.value))
    if (String(message.value) === "last") process.exit()
  }
})
