import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { apis } from "../../src/schema/messages/apis.ts"

const page = readFileSync(new URL("../../docs/compatibility.md", import.meta.url), "utf8")

it("documents exactly the APIs and versions that are served", () => {
  const rows = page.matchAll(/^\| (\w+) \| (\d+) \| (\d+)(?:–(\d+))? \|$/gm)
  expect(Array.from(rows, ([, name, key, lowest, highest = lowest]) => [name, ...[key, lowest, highest].map(Number)]))
    .toEqual(apis.map(({ key, name, versions }) => [name, key, ...versions]))
})
