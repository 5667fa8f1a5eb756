import { defineConfig } from "vitest/config"
import "../vitest.config.ts"

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ["**/*.test.ts"],
    globalSetup: ["support/globalSetup.ts"],
    setupFiles: ["../interop/support/setup.ts"],
    // Leases run on real time, so the tests must not starve each other.
    fileParallelism: false,
    testTimeout: 60_000,
    hookTimeout: 120_000
  }
})
