/** A broker on that Handler and that store, with a Kafka client that writes to it and reads back in a group. */
import { Effect } from "effect"
import { Broker } from "effect-broker/effect"
import { Kafka, logLevel, Partitioners } from "kafkajs"
import { OwnHandler } from "./own-handler.js"
import { OwnStorage } from "./own-store.js"

const BrokerLive = Broker.layer({
  port: 0,
  settings: { "group.initial.rebalance.delay.ms": 0 },
  layers: { handler: OwnHandler, storage: OwnStorage }
})

const writeAndRead = async (bootstrap: string) => {
  const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic: "orders", messages: [{ value: "tea" }, { value: "rice" }] })
  await producer.disconnect()

  const consumer = kafka.consumer({ groupId: "packing", maxWaitTimeInMs: 50 })
  await consumer.subscribe({ topic: "orders", fromBeginning: true })
  const isRead = new Promise((resolve) => consumer.on(consumer.events.END_BATCH_PROCESS, resolve))
  const lines: Array<string> = []
  await consumer.run({
    eachMessage: async ({ message }) => void lines.push(`${message.offset}: ${String(message.value)}`)
  })
  await isRead
  await consumer.disconnect()
  for (const line of lines) console.log(line)
}

await Broker.use(({ bootstrap }) => Effect.promise(() => writeAndRead(bootstrap))).pipe(
  Effect.provide(BrokerLive),
  Effect.runPromise
)
