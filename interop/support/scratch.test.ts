import { expect, it } from "vitest"
import { freePort } from "./scratch.ts"

it("gives no port twice, though nobody listens on any yet", async () => {
  // By chance alone, about ten of these would be repeats.
  const ports = await Promise.all(Array.from({ length: 600 }, freePort))
  expect(new Set(ports).size).toBe(600)
})
