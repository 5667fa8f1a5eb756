/** The built program, as a broker with TLS and SASL and as its client. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { afterAll, beforeAll, describe, it } from "vitest"
import { MAIN, startProgram } from "../../support/program.ts"
import { jaas, pathOf } from "./support.ts"

const SECURED = { "listeners": "SASL_SSL://127.0.0.1:0", "ssl.keystore.location": pathOf("broker.pem") }

let broker
beforeAll(async () => {
  broker = await startProgram({ overrides: SECURED, env: { KAFKA_SASL_FIRST_USER: "admin:top: secret" } })
})
afterAll(() => broker.close())

let files = 0
const run = async (line: string, changes = {}, bootstrap = broker.bootstrap) => {
  const properties = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "SCRAM-SHA-512",
    "sasl.jaas.config": jaas("admin", "top: secret").replace(" username", " \\\r\n  username"),
    "ssl.truststore.location": pathOf("ca.crt").replaceAll("\\", "/"),
    "linger.ms": 5,
    ...changes
  }
  const file = join(broker.dataDir, `${files++}.properties`)
  writeFileSync(file, `\uFEFF${Object.entries(properties).map((pair) => pair.join("=")).join("\r\n")}`)
  const child = spawn(process.execPath, [MAIN, ...line.split(" "), "-b", bootstrap, "--command-config", file])
  const [out, err, [code]] = await Promise.all([child.stdout.toArray(), child.stderr.toArray(), once(child, "close")])
  return { code, stdout: out.join(""), stderr: err.join("") }
}

describe.concurrent("the command line", () => {
  it("writes and reads over TLS and SASL", async ({ expect }) => {
    await run("produce greetings hello")
    expect(await run("consume greetings --max 1")).toEqual({ code: 0, stdout: "hello\n", stderr: "" })
    expect(broker.output()).not.toContain("secret")
  })

  it.for([
    [{ "sasl.jaas.config": jaas("admin", "not secret") }, /the password is wrong for SCRAM-SHA-512/],
    [{ "sasl.jaas.config": "a.B required password=\"secret\"" }, /sasl.jaas.config: expected one line/],
    [{ "sasl.mechanism": "PLAIN" }, /set sasl.mechanism to one of SCRAM-SHA-256, SCRAM-SHA-512/],
    [{ "ssl.truststore.location": pathOf("other-ca.crt") }, /TLS with .* failed: unable to get local issuer/],
    [{ "security.protocol": "SSL" }, /closed the connection. If it needs TLS or SASL/],
    [{ "security.protocol": "PLAINTEXT" }, /needs TLS/]
  ])("explains in one line what is wrong with %j", async ([changes, expected], { expect }) => {
    const { code, stderr } = await run("topics", changes)
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^effect-broker: [^\n]+\n$/)])
    expect(stderr).toMatch(expected)
    expect(stderr).not.toContain("secret")
  })

  it("reaches a startBroker that has TLS and SASL, as CommonJS loads it", async ({ expect, onTestFinished }) => {
    const { startBroker } = createRequire(import.meta.url)("../../../dist/index.cjs")
    const started = await startBroker({ settings: { ...SECURED, "sasl.first.user": "admin:top: secret" } })
    onTestFinished(() => started.close())
    await run("produce orders tea", {}, started.bootstrap)
    expect(await started.read("orders")).toMatchObject([{ value: "tea" }])
  })
})
