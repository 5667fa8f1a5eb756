/** Kafka Streams with `exactly_once_v2`: two repartitions, a join with a table, and a windowed aggregate. */
import { Partitioners } from "kafkajs"
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { connect, createTopics } from "../support/admin.ts"
import { startBroker } from "../support/broker.ts"
import { compileJava, java } from "../support/java.ts"
import { type Command, eventually, start } from "../support/process.ts"
import { python } from "../support/python.ts"
import { scratchFolder } from "../support/scratch.ts"

const MINUTE_MS = 60_000
const ROUNDS = 6
const ORDERS_PER_ROUND = 3000
const START_MS = Date.now() - 60 * MINUTE_MS

const customers = Array.from({ length: 20 }, (_, index) => ({ name: `customer${index}`, region: `region${index % 3}` }))
/** Their times jump about, so that every window is still being added to after the restore. */
const orders = Array.from({ length: ROUNDS * ORDERS_PER_ROUND }, (_, index) => ({
  customer: customers[index * 7 % customers.length],
  amount: 1 + index * 31 % 997,
  atMs: START_MS + index * 7919 % (5 * MINUTE_MS)
}))

const expected = new Map<string, { counts: Array<number>; sum: number }>()
for (const { amount, atMs, customer } of orders) {
  const window = `${customer.region}@${atMs - atMs % MINUTE_MS}`
  const { counts, sum } = expected.get(window) ?? { counts: [], sum: 0 }
  counts.push(counts.length + 1)
  expected.set(window, { counts, sum: sum + amount })
}

let spending: Command
let interpreter: Command

beforeAll(async () => {
  spending = await java("Spending", await compileJava(join(import.meta.dirname, "streams/Spending.java")))
  interpreter = await python()
})

it("counts each order once, through kills of the broker and the loss of the application's state", async () => {
  const broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0 } })
  await createTopics(broker.bootstrap, ["customers", "orders", "spending"], 2)
  const write = async (topic: string, messages) => {
    const producer = connect(broker.bootstrap).producer({ createPartitioner: Partitioners.DefaultPartitioner })
    await producer.connect()
    await producer.send({ topic, messages })
    await producer.disconnect()
  }
  await write(
    "customers",
    customers.map(({ name, region }) => ({ key: name, value: region, timestamp: `${START_MS - 1}` }))
  )

  const found: typeof expected = new Map()
  let updates = 0
  start(interpreter, [join(import.meta.dirname, "streams/follow.py"), broker.bootstrap, "spending"])
    .onLine("stdout", (line) => {
      const [window, count, sum] = line.split(/\s/)
      const counts = found.get(window)?.counts ?? []
      counts.push(Number(count))
      found.set(window, { counts, sum: Number(sum) })
      updates++
    })

  const launch = () => start(spending, [broker.bootstrap, scratchFolder()])
  let application = launch()
  const awaitUpdates = (count: number) =>
    eventually(() => `${count} updates, after ${updates}\n${application.stderr().slice(-4000)}`, () => updates >= count)

  for (let round = 0; round < ROUNDS; round++) {
    const from = round * ORDERS_PER_ROUND
    await write(
      "orders",
      orders.slice(from, from + ORDERS_PER_ROUND)
        .map(({ amount, atMs, customer }) => ({ value: `${customer.name} ${amount}`, timestamp: `${atMs}` }))
    )
    // The first of this round's results means that the rest are under way.
    await awaitUpdates(from + 1)
    if (round === ROUNDS / 2) {
      await application.stop("SIGKILL")
      application = launch()
    }
    await broker.restart("SIGKILL")
  }
  await awaitUpdates(orders.length)

  expect(application.stdout()).toMatch(/restored [1-9]\d* of totals/)
  expect(found).toEqual(expected)
})
