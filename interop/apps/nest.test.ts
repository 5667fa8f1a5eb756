/** A NestJS microservice on KafkaJS, which leaves its topics to be created on first use. */
import { copyFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { startBroker } from "../support/broker.ts"
import { cached } from "../support/cache.ts"
import { type Command, eventually, run, start } from "../support/process.ts"

let orders: Command

beforeAll(async () => {
  const names = ["package.json", "package-lock.json", "orders.mjs"]
  const source = (name: string) => join(import.meta.dirname, "nest", name)
  const folder = await cached("nest", names.map(source), (folder) => {
    for (const name of names) copyFileSync(source(name), join(folder, name))
    return run({ argv: ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"] }, [], { cwd: folder })
  })
  orders = { argv: [process.execPath, join(folder, "orders.mjs")] }
})

/** What the application printed, without Nest's log. */
const said = (stdout: string) => stdout.match(/(?<=^> ).*/gm) ?? []

it("answers requests, and handles each event once across its own restart and the broker's", async () => {
  const broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0, "num.partitions": 3 } })
  const client = async (role: string, ...items: Array<string>) =>
    said(await run(orders, [role, broker.bootstrap, ...items]))
  let service = start(orders, ["service", broker.bootstrap])
  const awaitLine = (line: string) =>
    eventually(() => `"${line}":\n${service.stdout()}${service.stderr()}`, () => said(service.stdout()).includes(line))

  await awaitLine("listening")
  expect(await client("ask", "tea", "soup", "cake"))
    .toEqual([`{"item":"tea","price":3}`, `"No soup"`, `{"item":"cake","price":5}`])
  await client("place", "tea", "cake", "jam")
  for (const item of ["tea", "cake", "jam"]) await awaitLine(`placed ${item}`)

  await service.stop()
  await client("place", "bread")
  await broker.restart("SIGKILL")
  service = start(orders, ["service", broker.bootstrap])
  await awaitLine("placed bread")
  expect(await client("ask", "tea")).toEqual([`{"item":"tea","price":3}`])
  expect(said(service.stdout()).toSorted()).toEqual(["listening", "placed bread"])
})
