import { defineConfig, type RolldownOptions } from "rolldown"
import manifest from "./package.json" with { type: "json" }

const bundle = (name: string, input: Record<string, string>, packages: Array<string>): RolldownOptions => ({
  input,
  platform: "node",
  external: (id) => packages.some((each) => id === each || id.startsWith(`${each}/`)),
  output: { dir: "dist", format: "esm", chunkFileNames: `${name}-[name].js`, comments: false }
})

const dependencies = Object.keys(manifest.dependencies)

// The program and its workers carry Effect inside, since loading it file by file takes three times as long.
// The library leaves it to the application, so that both use one copy.
export default defineConfig([
  bundle("program", { main: "src/main.ts" }, dependencies),
  bundle(
    "worker",
    { processorWorker: "src/processorWorker.ts", kafkaProtocol: "src/schema/messages/kafkaProtocol.ts" },
    dependencies
  ),
  bundle("batch", { batchWorker: "src/batchWorker.ts" }, dependencies),
  bundle("library", { index: "src/index.ts" }, [...dependencies, "effect"])
])
