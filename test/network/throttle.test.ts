import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { settle, startTiny } from "./tinyServer.ts"

it.effect.each(["echo", "quiet"])(
  "answers %s at once, and stays muted until the throttle has passed",
  (verb) =>
    Effect.gen(function*() {
      const { connect, seen } = yield* startTiny()
      const [client, other] = [yield* connect, yield* connect]
      client.send(`${verb} throttle=500`, "echo second")
      if (verb === "echo") expect(yield* client.next).toBe("throttle=500")
      yield* settle
      yield* TestClock.adjust(499)
      expect(yield* other.ask("echo neighbour")).toBe("neighbour")
      yield* settle
      expect(seen.routed).not.toContain("echo second")
      yield* TestClock.adjust(1)
      expect(yield* client.next).toBe("second")
    })
)

it.effect("takes one frame at a time from a throttled client, and runs again afterwards", () =>
  Effect.gen(function*() {
    const { connect, seen } = yield* startTiny()
    const client = yield* connect
    client.send("run throttle=100", "run throttle=300")
    yield* Effect.replicateEffect(client.next, 2)
    client.send("run throttle=200", "run a", "run b", "run c")
    yield* TestClock.adjust(299)
    yield* settle
    expect(seen.routed).toHaveLength(2)
    yield* TestClock.adjust(1)
    yield* client.next
    yield* settle
    expect(seen.routed).toHaveLength(3)
    yield* TestClock.adjust(200)
    expect(yield* Effect.replicateEffect(client.next, 3)).toEqual(["a", "b", "c"])
    expect(seen.submitted).toBe(4)
  }))

it.effect("does not wait out a throttle when it stops", () =>
  Effect.gen(function*() {
    const { connect, stop } = yield* startTiny({ drainMs: 60_000 })
    const client = yield* connect
    yield* client.ask("echo throttle=30000")
    yield* stop
    yield* client.closed
  }))

it.live("holds a throttle on a worker", () =>
  Effect.gen(function*() {
    const { connect, seen, stats } = yield* startTiny({ workers: 1 })
    const client = yield* connect
    client.send("echo throttle=600000", "echo second")
    yield* client.next
    expect((yield* stats).processors[0].mutedConnections).toBe(1)
    yield* settle
    expect(seen.routed).toEqual(["echo throttle=600000"])
  }))
