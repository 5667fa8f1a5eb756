/** Starts, uses and closes brokers one after another, and prints what the process holds before and after. */
import { Kafka, logLevel, Partitioners } from "kafkajs"
import { existsSync, readdirSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"

const [kind, count, directory] = process.argv.slice(2)
const value = Buffer.alloc(256 * 1024)

/** The broker closes under a client that is still connected. */
const use = async ({ bootstrap }) => {
  const producer = new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING })
    .producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({ topic: "t", messages: [{ value }] })
  return () => producer.disconnect()
}

const cycles = {
  test: async () => {
    const broker = await (await import("effect-broker")).startBroker()
    const disconnect = await use(broker)
    await broker.waitForStable("g", { members: 0 })
    await broker.close()
    await disconnect()
  },
  // With a folder, a worker thread and an HTTP port.
  full: async () => {
    const [{ Broker }, Effect, Logger] = await Promise.all([
      import("effect-broker/effect"),
      import("effect/Effect"),
      import("effect/Logger")
    ])
    const layer = Broker.layer({ port: 0, directory, settings: { "num.network.threads": 1, "http.port": 0 } })
    const program = Broker.use((broker) => Effect.promise(() => use(broker)))
    await (await Effect.runPromise(program.pipe(Effect.provide(layer), Effect.provide(Logger.layer([])))))()
  }
}

const entriesOf = (folder) => existsSync(folder) ? readdirSync(folder).length : undefined

const measureAfter = async (rounds) => {
  for (let round = 0; round < rounds; round++) await cycles[kind]()
  // Given any argument, even undefined, gc may collect only the young generation.
  for (let pass = 0; pass < 3; pass++) await sleep(20).then(() => globalThis.gc())
  // Finalizers run in a later turn, which Node lists as an active resource.
  await sleep(20)
  const { arrayBuffers, heapUsed } = process.memoryUsage()
  const handles = {
    active: process.getActiveResourcesInfo().toSorted(),
    descriptors: entriesOf("/dev/fd"),
    threads: entriesOf("/proc/self/task")
  }
  return { handles, heapBytes: heapUsed, bufferBytes: arrayBuffers }
}

console.log(JSON.stringify({ before: await measureAfter(Math.ceil(count / 10)), after: await measureAfter(count) }))
