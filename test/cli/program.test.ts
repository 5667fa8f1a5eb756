/** The built program, as someone at a terminal meets it. */
import { execFile } from "node:child_process"
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { DescribeConfigs } from "../../src/schema/messages/cluster.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { MAIN, startProgram } from "../support/program.ts"
import { WireClient } from "../support/WireClient.ts"

const PROPERTIES = join(import.meta.dirname, "server.properties")

const folder = mkdtempSync(join(tmpdir(), "effect-broker-cli-"))
afterAll(() => rmSync(folder, { recursive: true }))

const runToEnd = (args, env = {}) =>
  new Promise((resolve) =>
    execFile(
      process.execPath,
      [MAIN, ...args],
      { cwd: folder, env, timeout: 30_000 },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr })
    )
  )

const serve = async (options) => {
  const program = await startProgram(options)
  onTestFinished(program.close)
  const client = await WireClient.open(program.port)
  onTestFinished(() => client.close())
  return { ...program, client }
}

it("prints its help and its version, and starts nothing", async () => {
  expect(await runToEnd(["--help"])).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^Usage: effect-broker /m),
    stderr: ""
  })
  expect(await runToEnd(["--version"])).toEqual({ code: 0, stdout: `${manifest.version}\n`, stderr: "" })
  expect(existsSync(join(folder, "data"))).toBe(false)
})

it("starts from Kafka's server.properties, and names once what does not apply", async () => {
  const { client, output, port, stop } = await serve({ args: [PROPERTIES] })
  expect(await client.send(Metadata, { topics: [{ name: "t" }], allowAutoTopicCreation: true }))
    .toMatchObject({ brokers: [{ nodeId: 4, host: "localhost", port }], topics: [{ partitions: [{}, {}, {}] }] })
  expect(await stop()).toBe(0)
  for (const idle of ["process.roles", "transaction.state.log.min.isr", "the CONTROLLER listener"]) {
    expect(output().split(idle), idle).toHaveLength(2)
  }
  expect(output()).not.toContain("num.partitions")
})

it("takes the file, then the environment, then the options, and leaves the folder alone with --memory", async () => {
  const { client, dataDir, stop } = await serve({
    args: ["--override", "num.io.threads=3", PROPERTIES, "--memory"],
    env: { KAFKA_NUM_PARTITIONS: "2", KAFKA_NUM_IO_THREADS: "2" }
  })
  const configurationKeys = ["log.retention.hours", "num.partitions", "num.io.threads"]
  const { results } = await client.send(DescribeConfigs, {
    resources: [{ resourceType: 4, resourceName: "4", configurationKeys }]
  })
  expect(Object.fromEntries(results[0].configs.map(({ name, value }) => [name, value])))
    .toEqual({ "log.retention.hours": "24", "num.partitions": "2", "num.io.threads": "3" })
  expect(await stop("SIGINT")).toBe(0)
  expect(readdirSync(dataDir)).toEqual([])
})

describe("says in one line why it cannot start, and what to do", () => {
  let running
  beforeAll(async () => {
    writeFileSync(join(folder, "a-file"), "")
    running = await startProgram()
    return running.close
  })

  const expectRefusal = async (args, expected, { code = 1, env = {} } = {}) => {
    const outcome = await runToEnd(["--port", "0", ...args], env)
    expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^effect-broker: [^\n]+\n$/) })
    expect(outcome.stderr).toMatch(expected)
  }

  it.for([
    ["num.partitions=many", /"many" for configuration num.partitions: expected a whole number/],
    ["num.partitons=3", /did you mean num.partitions\?/],
    ["listeners=SSL://127.0.0.1:0", /has TLS and no key: set ssl.keystore.location/],
    ["create.topic.policy.class.name=example.Policy", /cannot make: remove it/],
    ["log.dirs=a-file", /a-file: a file is in the way; choose another/]
  ])("given %s", ([setting, expected]) => expectRefusal(["--override", setting], expected))

  it("given a misspelt option", () => expectRefusal(["--memroy"], /did you mean --memory\?/, { code: 2 }))

  it("given a misspelt variable", () =>
    expectRefusal([], /did you mean KAFKA_NUM_PARTITIONS\?/, { env: { KAFKA_NUM_PARTITION: "3" } }))

  it("given a busy port", () =>
    expectRefusal(["--memory", "--port", `${running.port}`], new RegExp(`${running.port}.*in use.*--port`)))

  it("given a folder that another broker has", () =>
    expectRefusal(["--data-dir", running.dataDir], /locked by another broker: stop that one/))
})
