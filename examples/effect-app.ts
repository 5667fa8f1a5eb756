/** A broker as a Layer of an Effect application, with an ordinary Kafka client beside it. */
import { Console, Effect } from "effect"
import { Broker } from "effect-broker/effect"
import { Kafka, logLevel, Partitioners } from "kafkajs"

const program = Effect.gen(function*() {
  const { bootstrap } = yield* Broker
  const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.ERROR })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  yield* Effect.acquireRelease(
    Effect.promise(() => producer.connect()),
    () => Effect.promise(() => producer.disconnect())
  )

  const [written] = yield* Effect.promise(() => producer.send({ topic: "greetings", messages: [{ value: "hello" }] }))
  yield* Console.log(`Wrote offset ${written.baseOffset} of ${written.topicName}`)
})

const BrokerLive = Broker.layer({ settings: { "listeners": "PLAINTEXT://127.0.0.1:0", "log.storage": "memory" } })

await program.pipe(Effect.scoped, Effect.provide(BrokerLive), Effect.runPromise)
