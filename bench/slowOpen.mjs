/** Serves a build's library as its program would, except that one topic's partitions take a long time to open. */
import { createRequire } from "node:module"
import { join } from "node:path"
import { parseArgs } from "node:util"

const { positionals: [build, slowTopic, delayMs], values } = parseArgs({
  allowPositionals: true,
  options: {
    "port": { type: "string" },
    "data-dir": { type: "string" },
    "override": { type: "string", multiple: true, default: [] }
  }
})
const { Broker, Layers, LogStore } = await import(join(build, "dist", "effect.js"))
// The library uses the copy of Effect that lies beside it.
const { Effect, Layer } = await import(createRequire(join(build, "package.json")).resolve("effect"))

const slowStore = Layer.effect(
  LogStore,
  LogStore.useSync((store) => ({
    ...store,
    open: (key, settings) =>
      key.topic === slowTopic ? Effect.delay(store.open(key, settings), Number(delayMs)) : store.open(key, settings)
  }))
)

await Effect.runPromise(Layer.launch(Broker.layer({
  port: Number(values.port),
  directory: values["data-dir"],
  settings: Object.fromEntries(values.override.map((setting) => setting.split(/=(.*)/, 2))),
  layers: { storage: Layer.provideMerge(slowStore, Layers.diskStorage) }
})))
