/** Both clients ship inside the bundles, in chunks of their own. */
import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { readdirSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { build } from "rolldown"
import { run } from "../interop/support/process.ts"
import { scratchFolder } from "../interop/support/scratch.ts"
import manifest from "../package.json" with { type: "json" }
import { CREDENTIALS, REGION } from "./support/servers.ts"
import { newSite, test } from "./support/site.ts"

test("bundled, it runs from settings with credentials from the environment, and loads its clients late", function*() {
  const site = yield* newSite()
  const dir = scratchFolder()
  symlinkSync(join(import.meta.dirname, "../node_modules"), join(dir, "node_modules"))
  yield* Effect.promise(() =>
    build({
      input: { main: join(import.meta.dirname, "support/bundledEntry.ts") },
      platform: "node",
      external: Object.keys(manifest.dependencies),
      output: { dir, entryFileNames: "[name].mjs", chunkFileNames: "[name].mjs" }
    })
  )
  const chunksWith = (text) =>
    readdirSync(dir).filter((name) => name.endsWith(".mjs") && readFileSync(join(dir, name), "utf8").includes(text))
  assert.deepEqual([chunksWith("PgConnection:"), chunksWith("ListObjectsV2")], [["ClusterStorage.mjs"], ["s3.mjs"]])

  const settings = {
    "node.id": "4",
    "cluster.database.url": site.url,
    "cluster.object.store.url": site.objectStore.url,
    "cluster.object.store.endpoint": site.objectStore.endpoint,
    "cluster.object.store.region": REGION
  }
  const env = {
    AWS_PROFILE: "",
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: "true"
  }
  const program = { argv: [process.execPath, join(dir, "main.mjs")], env }
  // The marker, the upload and the download.
  assert.deepEqual(JSON.parse(yield* Effect.promise(() => run(program, [JSON.stringify(settings)]))), [[7], 4, 3])
  assert.lengthOf(yield* site.objectKeys, 1)
})
