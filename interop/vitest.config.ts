import { defineConfig } from "vitest/config"
import "../vitest.config.ts"

/** It measures rates, so it has the machine to itself. */
const ALONE = "accessQuotas.test.ts"

export const interop = {
  root: import.meta.dirname,
  include: ["**/*.test.ts"],
  exclude: [".cache/**", "**/node_modules/**", ALONE],
  setupFiles: ["support/setup.ts"],
  // One file keeps about one core busy. A third beside them would starve clients until their sessions lapse.
  maxWorkers: 2,
  maxConcurrency: 3,
  testTimeout: 240_000,
  // The first run fetches the peers.
  hookTimeout: 900_000
}

/** Each project begins when the one before it has ended. */
export const inTurn = (...projects) =>
  projects.map((test, groupOrder) => ({ extends: false, test: { ...test, sequence: { groupOrder } } }))

export default defineConfig({
  test: {
    root: import.meta.dirname,
    projects: inTurn(
      { ...interop, name: "interop" },
      { ...interop, name: "rates", include: [ALONE], exclude: [] }
    )
  }
})
