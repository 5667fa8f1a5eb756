import { assert } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { numbered, range } from "../test/log/support.ts"
import { WireTopic } from "../test/log/WireTopic.ts"
import { startProgram } from "../test/support/program.ts"
import { WireClient } from "../test/support/WireClient.ts"
import { newSite, sessionOn, test } from "./support/site.ts"

test("a broker with thousands of snapshots to save and a locked table stops, and gives up its lease", function*() {
  const partitions = 2500
  const site = yield* newSite()
  const program = yield* Effect.acquireRelease(
    Effect.promise(() => startProgram({ args: ["--storage", site.url] })),
    ({ close }) => Effect.promise(close)
  )
  yield* Effect.promise(async () => {
    const topic = new WireTopic(await WireClient.open(program.port))
    await topic.create({ "retention.ms": "-1" }, partitions)
    await topic.produce(...numbered(range(partitions)))
  })
  assert.lengthOf(yield* site.sql("select from extents"), partitions)
  yield* Effect.forEach(["begin", "lock table snapshots"], yield* sessionOn(site))
  assert.equal(yield* Effect.promise(() => program.stop()), 0)
  assert.isEmpty(yield* site.sql("select from members"))
})
