/** Ways of setting brokers up, right and wrong, that show only once they reach PostgreSQL. */
import { expect, inject, it, onTestFinished } from "vitest"
import { startProgram } from "../test/support/program.ts"
import { createDatabase, databaseUrl, PASSWORD } from "./support/servers.ts"

const newUrl = async () => databaseUrl(inject("ports").postgres, await createDatabase(inject("ports").postgres))

const start = async (url: string, options) => {
  const program = await startProgram({ args: ["--storage", url], ...options })
  onTestFinished(program.close)
  return program
}

it("takes the password from PGPASSWORD, unless the URL has one", async () => {
  const url = await newUrl()
  const bare = url.replace(`:${PASSWORD}`, "")
  await expect(start(bare, { env: { PGPASSWORD: "wrong" } })).rejects.toThrow("password authentication failed")
  expect(await (await start(bare, { env: { PGPASSWORD: PASSWORD } })).stop()).toBe(0)
  expect(await (await start(url, { env: { PGPASSWORD: "wrong" } })).stop()).toBe(0)
})

it("warns a broker that advertises another's address", async () => {
  const url = await newUrl()
  const first = await start(url, { overrides: { "node.id": 1 } })
  const second = await start(url, {
    overrides: { "node.id": 2, "advertised.listeners": `PLAINTEXT://${first.bootstrap}` }
  })
  await expect.poll(second.output).toContain(`Broker 1 also advertises PLAINTEXT://${first.bootstrap}`)
  expect(first.output()).not.toContain("also advertises")
})
