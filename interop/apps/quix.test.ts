/** A Python stream processor, Quix Streams, which makes its own repartition and changelog topics. */
import { Partitioners } from "kafkajs"
import { join } from "node:path"
import { beforeAll, expect, it, onTestFailed } from "vitest"
import { connect, createTopics } from "../support/admin.ts"
import { startBroker } from "../support/broker.ts"
import { type Command, start } from "../support/process.ts"
import { python } from "../support/python.ts"
import { scratchFolder } from "../support/scratch.ts"
import { readUntil } from "./readUntil.ts"

let interpreter: Command

beforeAll(async () => {
  interpreter = await python(join(import.meta.dirname, "quix/requirements.txt"))
})

it("restores its counts from the changelog, after it has lost its state and the broker has restarted", async () => {
  const broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0 } })
  await createTopics(broker.bootstrap, ["lines", "counts"], 1)

  /** Each run has an empty folder, so only the changelog can tell it the counts so far. */
  const countWords = async (line: string, last: string) => {
    const producer = connect(broker.bootstrap).producer({ createPartitioner: Partitioners.DefaultPartitioner })
    await producer.connect()
    await producer.send({ topic: "lines", messages: [{ value: line }] })
    await producer.disconnect()
    const app = start(interpreter, [join(import.meta.dirname, "quix/word_count.py"), broker.bootstrap, scratchFolder()])
    onTestFailed(() => console.error(app.stdout(), app.stderr()))
    const counts = await readUntil(broker.bootstrap, "counts", last)
    expect((await app.stop()).code).toBe(0)
    return counts
  }

  const before = ["to=1", "be=1", "or=1", "not=1", "to=2", "be=2", "first=1"]
  expect(await countWords("to be or not to be first", "first=1")).toEqual(before)
  await broker.restart("SIGKILL")
  expect(await countWords("not to be second", "second=1")).toEqual([...before, "not=2", "to=3", "be=3", "second=1"])
})
