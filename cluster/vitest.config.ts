import { defineConfig } from "vitest/config"
import "../vitest.config.ts"

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true"

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ["**/*.test.ts"],
    globalSetup: ["support/globalSetup.ts"],
    setupFiles: ["../interop/support/setup.ts"],
    // Most tests wait for leases, which run on real time: a few may overlap, but must not starve each other.
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 120_000
  }
})
