import { defineConfig } from "vitest/config"
import interop from "../vitest.config.ts"

export default defineConfig({ test: { ...interop.test, include: ["chaos/*.chaos.ts"], disableConsoleIntercept: true } })
