/** The linter holds the layout of `src/`. Each line here is planted in a file of its own, in a scratch copy of the rules. */
import { spawnSync } from "node:child_process"
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join, posix, resolve } from "node:path"
import { expect, it, onTestFinished } from "vitest"

/** From the top down. `shares` stands for a subject that the rules have never heard of. */
const LEVELS = [
  ["Broker.ts", "processorWorker.ts", "cli/a.ts", "console/a.ts"],
  ["layers/a.ts"],
  ["fibers/a.ts", "apis/a.ts"],
  ["log/a.ts", "log/disk/a.ts", "shares/a.ts"],
  ["services/a.ts"],
  ["schema/a.ts", "schema/network/a.ts"],
  ["runtime/a.ts", "compression/a.ts"]
]
const STATES = ["shares/state/a.ts", "shares/state/deep/a.ts"]

type Plant = readonly [file: string, line: string]

const importing = (file: string, target: string, kind = ""): Plant => {
  const path = posix.relative(posix.dirname(file), target)
  return [file, `import ${kind}{ a } from "${path.startsWith(".") ? "" : "./"}${path}"`]
}

const pairs = (targetsOf: (level: number) => Array<Array<string>>): Array<Plant> =>
  LEVELS.flatMap((files, level) => files.flatMap((file) => targetsOf(level).flat().map((to) => importing(file, to))))

const IMPURE_FILES = ["shares/a.ts", "shares/disk/a.ts", "log/a.ts", "services/a.ts", "layers/a.ts", "runtime/time.ts"]
const IMPURE_LINES = [
  `import { readFileSync } from "node:fs"`,
  `import { connect } from "node:net"`,
  `import * as a from "node:net"`,
  `import { randomBytes } from "node:crypto"`,
  `import * as Clock from "effect/Clock"`,
  `import * as Effect from "effect/Effect"`,
  `import pg from "pg"`,
  "Date.now()",
  "performance.now()",
  "process.hrtime()",
  "Math.random()",
  "setTimeout(() => {})"
]

const wrong: Array<Plant> = [
  ...pairs((level) => LEVELS.slice(0, level)),
  importing("fibers/a.ts", "apis/a.ts"),
  importing("apis/a.ts", "fibers/a.ts"),
  importing("services/a.ts", "layers/a.ts", "type "),
  ["log/a.ts", `await import("../layers/a.ts")`],
  ["log/a.ts", `export { a } from "../layers/a.ts"`],
  ...[...LEVELS.flat(), ...STATES].map((file): Plant => [file, `import { Effect } from "effect"`]),
  ...STATES.flatMap((file) => IMPURE_FILES.map((target) => importing(file, target))),
  ...STATES.flatMap((file) => IMPURE_LINES.map((line): Plant => [file, line]))
]

const right: Array<Plant> = [
  ...pairs((level) => LEVELS.slice(level + 1)),
  importing("services/a.ts", "shares/a.ts", "type "),
  ...STATES.flatMap((file) =>
    [...STATES, "log/state/a.ts", "schema/a.ts", "runtime/Steps.ts"].map((target) => importing(file, target))
  )
]

it("refuses an import that points up, and I/O or a clock in a state machine, and nothing that points down", () => {
  const folder = mkdtempSync(join(tmpdir(), "layout-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  copyFileSync(".oxlintrc.json", join(folder, ".oxlintrc.json"))
  const plants = [...wrong, ...right]
  for (const [index, [file, line]] of plants.entries()) {
    mkdirSync(join(folder, "src", dirname(file)), { recursive: true })
    writeFileSync(join(folder, "src", dirname(file), `plant${index}.ts`), line)
  }
  const oxlint = resolve("node_modules/oxlint/bin/oxlint")
  const { stdout } = spawnSync(process.execPath, [oxlint, "--format=unix"], { cwd: folder, encoding: "utf8" })
  const refused = new Set(Array.from(stdout.matchAll(/plant(\d+)\.ts.*no-restricted-/g), ([, index]) => Number(index)))
  expect(plants.filter((_, index) => refused.has(index))).toEqual(wrong)
})
