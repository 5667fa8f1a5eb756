/** A change of one topic waits for nothing that is slow about another. */
import { expect, it } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as TestClock from "effect/testing/TestClock"
import { MemoryStorage } from "../../src/layers/MemoryStorage.ts"
import { LogStore } from "../../src/services/LogStore.ts"
import { StorageError } from "../../src/services/StorageError.ts"
import { startBroker } from "../support/broker.ts"
import { batchOf, settle } from "./support.ts"

it.effect.each(["prune", "open"])(
  "topics are created and changed while a deletion waits for a slow %s",
  (slow) =>
    Effect.gen(function*() {
      const gate = yield* Latch.make(true)
      const slowed = Layer.effect(
        LogStore,
        LogStore.useSync((store) => ({ ...store, [slow]: (...args) => gate.whenOpen(store[slow](...args)) }))
      )
      const { services, topics } = yield* startBroker({}, Layer.provideMerge(slowed, MemoryStorage({ bytesMax: 1e6 })))
      yield* Effect.addFinalizer(() => gate.open)
      const create = (name) => topics.create({ name, partitionCount: 1, overrides: {} })
      const topicId = yield* create("t")
      const doomed = topics.byName.get("t")
      yield* gate.close
      yield* Effect.forkChild(doomed.partitions[0].append(batchOf(["a"])), { startImmediately: true })
      const deletion = yield* Effect.forkChild(topics.remove(doomed))
      yield* settle
      expect(topics.byName.has("t")).toBe(false)

      const changes = yield* Effect.forkChild(Effect.andThen(
        Effect.all([create("other"), create("t")]),
        () => topics.update(topics.byName.get("t"), () => Effect.succeed({ partitionCount: 2 }))
      ))
      yield* settle
      expect([changes.pollUnsafe()?._tag, deletion.pollUnsafe()]).toEqual(["Success", undefined])

      // Its client hangs up, and the records go all the same.
      yield* Fiber.interrupt(deletion)
      const holds = Effect.provide(
        LogStore.useSync((store) => store.holds({ topic: "t", topicId, index: 0 })),
        services
      )
      yield* gate.open
      yield* settle
      expect(yield* holds).toBe(false)
    })
)

it.effect("a deleted topic's records go by themselves after their removal has failed", () =>
  Effect.gen(function*() {
    let isFailing = false
    const failure = new StorageError({ reason: "Failed", message: "Too many open files" })
    const failing = Layer.effect(
      LogStore,
      LogStore.useSync((store) => ({ ...store, prune: (keep) => isFailing ? Effect.fail(failure) : store.prune(keep) }))
    )
    const { services, topics } = yield* startBroker({}, Layer.provideMerge(failing, MemoryStorage({ bytesMax: 1e6 })))
    const topicId = yield* topics.create({ name: "t", partitionCount: 1, overrides: {} })
    const holds = () => Context.get(services, LogStore).holds({ topic: "t", topicId, index: 0 })
    yield* topics.byName.get("t").partitions[0].append(batchOf(["a"]))
    isFailing = true
    yield* topics.remove(topics.byName.get("t"))
    yield* TestClock.adjust("5 seconds")
    expect(holds()).toBe(true)
    isFailing = false
    yield* TestClock.adjust("5 seconds")
    expect(holds()).toBe(false)
  }))
