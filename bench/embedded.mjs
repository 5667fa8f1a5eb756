/** Times a test's use of the broker, in a process that has loaded its modules, and prints each round's milliseconds. */
const ROUNDS = 21

const timeStartBroker = async () => {
  const [{ startBroker }, { Kafka, logLevel, Partitioners }] = await Promise.all([
    import("effect-broker"),
    import("kafkajs")
  ])
  return async () => {
    const began = performance.now()
    const broker = await startBroker()
    const kafka = new Kafka({ brokers: [broker.bootstrap], logLevel: logLevel.NOTHING })
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
    const consumer = kafka.consumer({ groupId: "g" })
    await producer.connect()
    await producer.send({ topic: "t", messages: [{ value: "hello" }] })
    await consumer.connect()
    await consumer.subscribe({ topic: "t", fromBeginning: true })
    const { value } = await new Promise((resolve, reject) => {
      consumer.run({ eachMessage: async ({ message }) => resolve(message) }).catch(reject)
    })
    if (String(value) !== "hello") throw new Error(`Read ${value}`)
    await Promise.all([producer.disconnect(), consumer.disconnect()])
    await broker.close()
    return performance.now() - began
  }
}

const timeLayerTest = async () => {
  const [{ Broker }, { Effect }, { TestClock }] = await Promise.all([
    import("effect-broker/effect"),
    import("effect"),
    import("effect/testing")
  ])
  return () => {
    const began = performance.now()
    const ready = Broker.useSync(() => performance.now() - began)
    return Effect.runPromise(ready.pipe(Effect.provide(Broker.layerTest()), Effect.provide(TestClock.layer())))
  }
}

const loadingBegan = performance.now()
const round = await { startBroker: timeStartBroker, layerTest: timeLayerTest }[process.argv[2]]()
const loadMs = performance.now() - loadingBegan
const roundsMs = []
while (roundsMs.length < ROUNDS) roundsMs.push(await round())
console.log(JSON.stringify({ loadMs, roundsMs }))
