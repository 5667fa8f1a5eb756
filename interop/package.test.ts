/** The package as a user gets it: installed into an empty folder, from its tarball or from its repository. */
import { cpSync, existsSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { beforeAll, describe, expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { Metadata } from "../src/schema/messages/Metadata.ts"
import { WireClient } from "../test/support/WireClient.ts"
import { eventually, run, start } from "./support/process.ts"
import { scratchFolder } from "./support/scratch.ts"

const root = join(import.meta.dirname, "..")
const npm = { argv: ["npm"] }
const npx = { argv: ["npx", "--no-install"] }

const install = async (...packages: Array<string>) => {
  const cwd = scratchFolder()
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ name: "user", private: true, type: "module" }))
  await run(npm, ["install", "--no-audit", "--no-fund", ...packages], { cwd })
  return cwd
}

const expectItToServe = async (cwd: string) => {
  const broker = start({ argv: [join(cwd, "node_modules/.bin/effect-broker")] }, ["--port", "0"], { cwd })
  const [, port] = (await eventually(broker.stderr, () => /ready on \S+:(\d+)/.exec(broker.stdout())))!
  const client = await WireClient.open(Number(port))
  expect(await client.send(Metadata, { topics: [] })).toMatchObject({ brokers: [{ port: Number(port) }] })
  expect(await broker.stop()).toMatchObject({ code: 0 })
  expect(existsSync(join(cwd, "data"))).toBe(true)
}

describe("from its tarball", () => {
  let cwd: string

  beforeAll(async () => {
    const folder = scratchFolder()
    await run(npm, ["pack", "--pack-destination", folder], { cwd: root })
    const tools = ["effect", "@effect/vitest", "@types/node", "kafkajs", "typescript", "vitest"] as const
    cwd = await install(
      join(folder, `${manifest.name}-${manifest.version}.tgz`),
      ...tools.map((name) => `${name}@${manifest.devDependencies[name]}`)
    )
    cpSync(join(root, "examples"), cwd, { recursive: true })
  })

  it("serves", () => expectItToServe(cwd))

  it("has types that the examples compile against, and runs them", async () => {
    await run(npx, ["tsc", "-p", "."], { cwd })
    expect(await run({ argv: ["node", "dist/effect-app.js"] }, [], { cwd })).toBe("Wrote offset 0 of greetings\n")
    expect(await run(npx, ["vitest", "run", "test-clock.test.ts"], { cwd, env: { NO_COLOR: "1" } })).toContain(
      "1 passed"
    )
  })
})

it("builds and serves when it is installed from a git URL", async () => {
  await expectItToServe(await install(`git+${pathToFileURL(root).href}`))
})
