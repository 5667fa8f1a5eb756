/** The program is built with its bytecode, and must not depend on it. */
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { MAIN } from "../support/program.ts"

const node = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout.trim()

const IS_REJECTED = `new vm.Script(require("module").wrap(fs.readFileSync(process.argv[1], "utf8")), {
  cachedData: fs.readFileSync(process.argv[1] + ".bytecode")
}).cachedDataRejected + ""`

it.for([{ flags: [], isRejected: false }, { flags: ["--no-opt"], isRejected: true }])(
  "runs under the flags $flags, which reject its bytecode: $isRejected",
  async ({ flags, isRejected }) => {
    expect(await node(...flags, "-p", IS_REJECTED, join(MAIN, "../program.cjs"))).toBe(String(isRejected))
    expect(await node(...flags, MAIN, "--version")).toBe(manifest.version)
  }
)
