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

it.for([[[], "false"], [["--no-opt"], "true"]])(
  "runs under the flags %j, where rejection is %s",
  async ([flags, is]) => {
    expect(await node(...flags, "-p", IS_REJECTED, join(MAIN, "../program.cjs"))).toBe(is)
    expect(await node(...flags, MAIN, "--version")).toBe(manifest.version)
  }
)
