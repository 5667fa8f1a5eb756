import { expect, it } from "vitest"
import { freePort } from "./scratch.ts"

it("gives no port twice, though nobody listens on any yet", async () => {
  const ports = new Set<number>()
  // In turn, since probes that overlap would keep each other off. By chance alone, about ten would be repeats.
  for (let asked = 0; asked < 600; asked++) ports.add(await freePort())
  expect(ports.size).toBe(600)
})
