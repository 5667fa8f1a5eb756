import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startTiny } from "./tinyServer.ts"

describe.each([0, 1])("with %i workers", (workers) => {
  it.effect.each(["echo", "quiet"])(
    "answers %s at once, and stays muted until the throttle has passed",
    (verb) =>
      Effect.gen(function*() {
        const { after, connect, seen, stats } = yield* startTiny({ workers })
        const [client, other] = [yield* connect, yield* connect]
        client.send(`${verb} throttle=500`, "echo second")
        if (verb === "echo") expect(yield* client.next).toBe("throttle=500")
        yield* after(499)
        expect(yield* other.ask("echo neighbour")).toBe("neighbour")
        expect(seen.routed).not.toContain("echo second")
        expect((yield* stats).processors[0].mutedConnections).toBe(1)
        yield* after(1)
        expect(yield* client.next).toBe("second")
      })
  )

  it.effect("takes one frame at a time from a throttled client, and runs again afterwards", () =>
    Effect.gen(function*() {
      const { after, connect, seen } = yield* startTiny({ workers })
      const client = yield* connect
      client.send("run throttle=100", "run throttle=300")
      yield* Effect.replicateEffect(client.next, 2)
      client.send("run throttle=200", "run a", "run b", "run c")
      yield* after(299)
      expect(seen.routed).toHaveLength(2)
      yield* after(1)
      yield* client.next
      expect(seen.routed).toHaveLength(3)
      yield* after(200)
      expect(yield* Effect.replicateEffect(client.next, 3)).toEqual(["a", "b", "c"])
      expect(seen.submitted).toBe(4)
    }))

  it.effect("does not wait out a throttle when it stops", () =>
    Effect.gen(function*() {
      const { connect, stop } = yield* startTiny({ workers, drainMs: 60_000 })
      const client = yield* connect
      yield* client.ask("echo throttle=30000")
      yield* stop
      yield* client.closed
    }))
})
