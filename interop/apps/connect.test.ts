/** A distributed Kafka Connect worker, which keeps its connectors, offsets and status in the broker and nowhere else. */
import { mkdirSync, renameSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { startBroker } from "../support/broker.ts"
import { compileJava, java } from "../support/java.ts"
import { type Command, eventually, start } from "../support/process.ts"
import { freePort, scratchFolder } from "../support/scratch.ts"
import { readUntil } from "./readUntil.ts"

const folder = scratchFolder()
let connectDistributed: Command

beforeAll(async () => {
  // Connect finds a plugin by its manifest, which saves it a slow search through every jar.
  mkdirSync(join(folder, "META-INF/services"), { recursive: true })
  writeFileSync(join(folder, "META-INF/services/org.apache.kafka.connect.source.SourceConnector"), "LineSource")
  const classes = await compileJava(join(import.meta.dirname, "connect/LineSource.java"))
  connectDistributed = await java("org.apache.kafka.connect.cli.ConnectDistributed", classes, folder)
})

const file = join(folder, "lines.txt")

/** The file is replaced whole, so that the connector never reads half a line. */
const growFileTo = (count: number) => {
  const lines = Array.from({ length: count }, (_, index) => `line ${index + 1}`)
  writeFileSync(`${file}.next`, lines.join("\n"))
  renameSync(`${file}.next`, file)
  return lines
}

it("copies a file, and carries on where it was after both it and the broker restart", async () => {
  const broker = await startBroker({ overrides: { "group.initial.rebalance.delay.ms": 0 } })
  const url = `http://127.0.0.1:${await freePort()}`
  const settings = {
    "bootstrap.servers": broker.bootstrap,
    "listeners": url,
    "group.id": "connect",
    "plugin.discovery": "service_load",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "offset.flush.interval.ms": 500,
    ...Object.fromEntries(["config", "offset", "status"].flatMap((store) => [
      [`${store}.storage.topic`, `connect-${store}`],
      [`${store}.storage.replication.factor`, 1]
    ]))
  }
  const settingsFile = join(folder, "worker.properties")
  writeFileSync(settingsFile, Object.entries(settings).map(([key, value]) => `${key}=${String(value)}`).join("\n"))

  let worker = start(connectDistributed, [settingsFile])
  const awaitAnswer = (path: string, expected: RegExp) =>
    eventually(() => `${path} to match ${expected}\n${worker.stderr()}`, async () => {
      if (worker.hasExited()) throw new Error(`The worker ended:\n${worker.stderr()}`)
      return expected.test(await fetch(url + path).then((response) => response.text(), () => ""))
    })

  const firstLines = growFileTo(500)
  await awaitAnswer("/health", /"healthy"/)
  const created = await fetch(`${url}/connectors/copy/config`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({
      "connector.class": "LineSource",
      "file": file,
      "topic": "lines",
      "topic.creation.default.partitions": 1,
      "topic.creation.default.replication.factor": 1
    })
  })
  expect(created.status, await created.text()).toBe(201)
  await awaitAnswer("/connectors/copy/offsets", /"lines":500\b/)
  expect(await readUntil(broker.bootstrap, "lines", "line 500")).toEqual(firstLines)

  await worker.stop()
  await broker.restart("SIGKILL")
  const allLines = growFileTo(800)
  worker = start(connectDistributed, [settingsFile])
  await awaitAnswer("/connectors/copy/offsets", /"lines":800\b/)
  await awaitAnswer("/connectors/copy/status", /"tasks":\[\{[^}]*"state":"RUNNING"/)
  expect(await readUntil(broker.bootstrap, "lines", "line 800")).toEqual(allLines)
})
