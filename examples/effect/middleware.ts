/** Two ways into the broker: middleware around each request, and a Layer around one of its parts. */
import { Console, Context, Effect, Layer } from "effect"
import { Broker, Layers, Processor } from "effect-broker/effect"
import { Kafka, logLevel, Partitioners } from "kafkajs"

class Audit extends Context.Service<Audit, { readonly note: (line: string) => Effect.Effect<void> }>()("Audit") {}

const AuditedProcessor = Layer.effect(
  Processor,
  Effect.gen(function*() {
    const [processor, audit] = yield* Effect.all([Processor, Audit])
    return Processor.of({
      ...processor,
      assign: (connection) =>
        Effect.andThen(audit.note(`${connection.incoming.peer.remoteAddress} connected`), processor.assign(connection))
    })
  })
).pipe(Layer.provide(Layers.processor))

const BrokerLive = Broker.layer({
  port: 0,
  layers: { processor: AuditedProcessor, storage: Layers.memoryStorage },
  middleware: Effect.fnUntraced(function*(request, next) {
    if (request.api !== "Produce" || !request.topics.includes("ledger")) return yield* next
    yield* (yield* Audit).note(`${request.clientId} may not write to the ledger`)
    return yield* request.refuse("TOPIC_AUTHORIZATION_FAILED")
  })
}).pipe(Layer.provide(Layer.succeed(Audit, { note: Console.log })))

const tryToWrite = async (bootstrap: string) => {
  const kafka = new Kafka({ brokers: [bootstrap], clientId: "shop", logLevel: logLevel.NOTHING })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic: "ledger", messages: [{ value: "credit" }] }).catch((error) => console.log(error.type))
  await producer.disconnect()
}

await Broker.use(({ bootstrap }) => Effect.promise(() => tryToWrite(bootstrap))).pipe(
  Effect.provide(BrokerLive),
  Effect.runPromise
)
