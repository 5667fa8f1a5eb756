/** A broker as a Layer of an Effect application. A Kafka client writes to a topic, and the application reads it, typed. */
import { Console, Effect, Schema, Stream } from "effect"
import { Broker, Topic } from "effect-broker/effect"
import { Kafka, logLevel, Partitioners } from "kafkajs"

const Order = Schema.Struct({ item: Schema.String, count: Schema.Int })
const Orders = Topic.make("orders", { key: Schema.String, value: Schema.fromJsonString(Order) })

const sendWithKafkaJs = async (bootstrap: string, values: Array<string>) => {
  const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.ERROR })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic: Orders.name, messages: values.map((value) => ({ key: "shop", value })) })
  await producer.disconnect()
}

const program = Effect.gen(function*() {
  const { bootstrap } = yield* Broker
  yield* Orders.publish({ key: "app", value: { item: "tea", count: 2 } })
  yield* Effect.promise(() => sendWithKafkaJs(bootstrap, [`{"item":"rice"}`, `{"item":"rice","count":1}`]))

  yield* Orders.consume({
    group: "packing",
    onDecodeError: ({ offset }) => Console.log(`Offset ${offset} is no order`)
  }).pipe(
    Stream.take(2),
    Stream.runForEach(({ commit, key, value }) =>
      Effect.andThen(Console.log(`${key} ordered ${value.count} of ${value.item}`), commit)
    )
  )
})

// KAFKA_NUM_IO_THREADS and the like, from the environment or any other ConfigProvider, override these settings.
const BrokerLive = Broker.layerConfig({ port: 0, settings: { "log.storage": "memory" } })

await program.pipe(Effect.provide(BrokerLive), Effect.runPromise)
