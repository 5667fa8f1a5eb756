import { defineConfig } from "vitest/config"
import "../vitest.config.ts"

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ["*.chaos.ts"],
    setupFiles: ["../../interop/support/setup.ts"],
    disableConsoleIntercept: true
  }
})
