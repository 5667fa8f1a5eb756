/** The program is built with its bytecode, and must not depend on it. */
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { BYTECODE_NAME } from "../../src/cli/bytecodeName.ts"
import { MAIN } from "../support/program.ts"

const node = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout.trim()

const FILES = ["program.cjs", BYTECODE_NAME].map((name) => join(MAIN, "..", name))
const IS_REJECTED = `new vm.Script(require("module").wrap(fs.readFileSync(process.argv[1], "utf8")), {
  cachedData: fs.readFileSync(process.argv[2])
}).cachedDataRejected + ""`

it.for([{ flags: [], isRejected: false }, { flags: ["--no-opt"], isRejected: true }])(
  "runs under the flags $flags, which reject its bytecode: $isRejected",
  async ({ flags, isRejected }) => {
    expect(await node(...flags, "-p", IS_REJECTED, ...FILES)).toBe(String(isRejected))
    expect(await node(...flags, MAIN, "--version")).toBe(manifest.version)
  }
)

it("runs on a Node that it has no bytecode for", async () => {
  const asAnother = `data:text/javascript,Object.defineProperty(process, "version", { value: "v99.0.0" })`
  expect(await node("--import", asAnother, MAIN, "--version")).toBe(manifest.version)
})
