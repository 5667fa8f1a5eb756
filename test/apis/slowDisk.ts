import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { FakeDisk } from "../log/FakeDisk.ts"
import { onFakeDisk } from "../log/support.ts"
import { batchOf, produce, startWithTopic } from "./requests.ts"

/** A broker whose topic has one committed record, and whose syncs from now on wait until `syncs` opens. */
export const startOnSlowDisk = Effect.gen(function*() {
  const disk = new FakeDisk()
  const syncs = yield* Latch.make(true)
  disk.syncDelay = () => Effect.andThen(syncs.await, Effect.yieldNow)
  const broker = yield* startWithTopic({ storage: onFakeDisk(disk) })
  yield* Effect.addFinalizer(() => syncs.open)
  yield* produce(broker.client, broker.topic, batchOf(["committed"]))
  yield* syncs.close
  const log = yield* broker.topics.byName.get("t").partitions[0].log
  return { ...broker, disk, syncs, log }
})
