import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { startProgram } from "../support/program.ts"

it("a broker whose disk hangs as it stops says so, and is gone by its deadline", async () => {
  const folder = mkdtempSync(join(tmpdir(), "effect-broker-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const [pipe, script] = [join(folder, "pipe"), join(folder, "hang.cjs")]
  execFileSync("mkfifo", [pipe])
  // Nobody writes to the pipe, so each of Node's threads for the file system is stuck in opening it.
  const hang = `for (let n = 0; n < 128; n++) require("node:fs").open(${JSON.stringify(pipe)}, () => {})`
  writeFileSync(script, `process.on("SIGTERM", () => { ${hang} })`)
  const program = await startProgram({
    env: { NODE_OPTIONS: `--require ${script}` },
    overrides: { "shutdown.timeout.ms": 100, "shutdown.close.timeout.ms": 200 }
  })
  onTestFinished(program.close)
  expect(await program.stop()).not.toBe(0)
  expect(program.output()).toContain("has not stopped within 300 ms")
})
