import { describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { storageContract } from "../test/log/contract.ts"
import { keyOf } from "../test/log/support.ts"
import { newSite, putTopic } from "./support/site.ts"

/** A partition must be in the Catalog to have a leader. The contract gives one name two ids, so the id is the name. */
const started = Effect.fnUntraced(function*(options) {
  const site = yield* newSite(options)
  const node = yield* site.node(1)
  const open = Effect.fnUntraced(function*(key = keyOf(), settings = {}) {
    if (!node.catalog.topics.has(key.topicId)) yield* node.catalog.commit([putTopic(key.topicId, 20, key.topicId)])
    return yield* node.open(key, settings)
  })
  return { ...node, open }
})

describe.each(Object.entries({
  "PostgreSQL": {},
  "PostgreSQL with no cache": { cacheBytes: 0 },
  "objects with a small cache": { hasObjects: true, cacheBytes: 600_000 },
  "objects with no cache": { hasObjects: true, cacheBytes: 0 }
}))("%s", (_name, options) => storageContract(it.live, started(options)))
