import { defineConfig } from "vitest/config"
import "../vitest.config.ts"

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ["**/*.test.ts"],
    exclude: [".cache/**", "**/node_modules/**"],
    setupFiles: ["support/setup.ts"],
    // Each file starts several JVMs, which is all that a small machine can take.
    fileParallelism: false,
    maxConcurrency: 3,
    testTimeout: 240_000,
    // The first run fetches the peers.
    hookTimeout: 900_000
  }
})
