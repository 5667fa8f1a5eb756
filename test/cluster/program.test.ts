/** What the built program does about a cluster before it has reached any server. */
import { execFile } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, expect, it } from "vitest"
import { MAIN, scriptsReportedIn, startProgram } from "../support/program.ts"

const PASSWORD = "hunter2"
const folder = mkdtempSync(join(tmpdir(), "effect-broker-"))

/** In PostgreSQL's place. It hangs up on everyone. */
const server = createServer((socket) => socket.destroy())
await once(server.listen(0, "127.0.0.1"), "listening")
const ADDRESS = `127.0.0.1:${server.address().port}`
const STORAGE = `--storage postgres://user:${PASSWORD}@${ADDRESS}/db`

afterAll(() => {
  server.close()
  rmSync(folder, { recursive: true })
})

const runToEnd = (line: string, env = {}) =>
  new Promise((resolve) =>
    execFile(
      process.execPath,
      [MAIN, "--port", "0", ...line.split(" ")],
      { cwd: folder, env: { AWS_EC2_METADATA_DISABLED: "true", ...env }, timeout: 30_000 },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, output: stdout + stderr })
    )
  )

const SECURED = "--override listeners=PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0"

it.concurrent.for([
  ["--storage", /--storage needs a URL/],
  [`--storage mysql://user:${PASSWORD}@${ADDRESS}/db`, /--storage needs a URL/],
  [`--storage postgres://user:${PASSWORD}/x@${ADDRESS}/db`, /percent-encoded/],
  [`--override cluster.database.url=user:${PASSWORD}@${ADDRESS}`, /must look like postgres:/],
  [`postgres://user:${PASSWORD}@${ADDRESS}/db`, /--storage/],
  [`server.properties postgres://user:${PASSWORD}@${ADDRESS}/db`, /--storage/],
  [`--override postgres://user:${PASSWORD}@${ADDRESS}/db`, /--storage/],
  [`--override postgres://user:${PASSWORD}@${ADDRESS}/db?sslmode=require`, /--storage/],
  [`--data-dir postgres://user:${PASSWORD}@${ADDRESS}/db`, /--storage/],
  [`--storag=postgres://user:${PASSWORD}@${ADDRESS}/db`, /--storage/],
  [`${STORAGE} --object-store https://key:${PASSWORD}@${ADDRESS}`, /--object-store needs a URL/],
  [`--object-store s3://key:${PASSWORD}@bucket`, /needs PostgreSQL.*add --storage/],
  [`${STORAGE} --memory`, /both in memory and in PostgreSQL/],
  [`${STORAGE} --override cluster.lease.ms=10`, /cluster\.lease\.ms/],
  [`${STORAGE} --override inter.broker.listener.name=INSIDE`, /"INSIDE": name one of the listeners/],
  [
    `${STORAGE} ${SECURED} --override sasl.enabled.mechanisms=PLAIN --override inter.broker.listener.name=PLAINTEXT`,
    /Clients authenticate, and brokers on the listener "PLAINTEXT" would not/
  ],
  [STORAGE, /PostgreSQL: /]
].map(([line, complaint]) => ({ title: line.replaceAll(ADDRESS, "host"), line, complaint })))(
  "refuses $title, and shows no password",
  async ({ complaint, line }, { expect }) => {
    const { code, output } = await runToEnd(line)
    expect(output).toMatch(complaint)
    expect(output).not.toContain(PASSWORD)
    expect(code).toBeGreaterThan(0)
  }
)

it("loads PostgreSQL's client only for a cluster, and AWS's not even then", async () => {
  const clientsLoadedBy = async (run) => {
    const reports = mkdtempSync(join(folder, "coverage-"))
    await run({ NODE_V8_COVERAGE: reports })
    return clientsIn(scriptsReportedIn(reports))
  }
  const clientsIn = (source) => ["PgConnection:", "ListObjectsV2"].filter((mark) => source.includes(mark))

  const chunks = readdirSync(join(MAIN, "..")).filter((name) => name.startsWith("program-") && name.endsWith(".cjs"))
  expect(clientsIn(chunks.map((name) => readFileSync(join(MAIN, "..", name), "utf8")).join(""))).toHaveLength(2)
  expect(await clientsLoadedBy((env) => runToEnd(STORAGE, env))).toEqual(["PgConnection:"])
  const alone = async (env) => expect(await (await startProgram({ env, dataDir: join(folder, "data") })).stop()).toBe(0)
  expect(await clientsLoadedBy(alone)).toEqual([])
})
