/**
 * Each client tells one story, in a program that takes `BOOTSTRAP NAME`. NAME is its topic, group and transactional id.
 * It commits a record with the offset 1, aborts another, leaves a third open, is fenced by a successor that commits a
 * fourth, and then prints the group's offset and what a `read_committed` consumer sees.
 */
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { createTopics } from "../support/admin.ts"
import { type Broker, startBroker } from "../support/broker.ts"
import { cached, interopFolder } from "../support/cache.ts"
import { compileJava, java } from "../support/java.ts"
import { run } from "../support/process.ts"
import { python } from "../support/python.ts"

const here = (file: string) => join(import.meta.dirname, file)

const programs = {
  "java": async () => java("Transact", await compileJava(here("Transact.java"))),
  "librdkafka": async () => {
    const { argv, env } = await python()
    return { argv: [...argv, here("transact.py")], env }
  },
  "kafkajs": async () => ({ argv: [process.execPath, here("transact.mjs")] }),
  "franz-go": async () => {
    const [source, cwd] = [here("transact.go"), join(interopFolder, "clients/go")]
    const build = (folder: string) =>
      run({ argv: ["go", "build", "-buildvcs=false", "-o", folder, source] }, [], { cwd })
    return { argv: [join(await cached("transact", [source, join(cwd, "go.mod")], build), "transact")] }
  }
}

let broker: Broker

beforeAll(async () => {
  await Promise.all(Object.values(programs).map((prepare) => prepare()))
  broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0 } })
  await createTopics(broker.bootstrap, Object.keys(programs), 1)
})

it.concurrent.for(Object.keys(programs))("%s commits, aborts and is fenced", async (name) => {
  const printed = await run(await programs[name](), [broker.bootstrap, name])
  expect(printed.trim().split("\n")).toEqual(["fenced", "offset 1", "read committed", "read last"])
})
