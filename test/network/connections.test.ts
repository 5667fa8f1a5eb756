import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { LINES_PER_WINDOW_MAX, WINDOW_MS } from "../../src/runtime/rationedLog.ts"
import { until } from "../support/broker.ts"
import { framed } from "../support/FrameSocket.ts"
import { MIB, startTiny } from "./tinyServer.ts"

const prefixOf = (length: number) => {
  const prefix = Buffer.alloc(4)
  prefix.writeInt32BE(length)
  return prefix
}

// With one worker, a client and its neighbour share a Processor.
describe.each([0, 1])("with %i workers", (workers) => {
  it.effect("reads frames that are cut at every byte", () =>
    Effect.gen(function*() {
      const { connect } = yield* startTiny({ workers })
      const [client, other] = [yield* connect, yield* connect]
      const bytes = Buffer.concat(["echo one", "run two", "run three"].map(framed))
      for (let cut = 1; cut < bytes.length; cut++) {
        client.socket.write(bytes.subarray(0, cut))
        yield* other.ask("echo meanwhile")
        client.socket.write(bytes.subarray(cut))
        expect(yield* Effect.replicateEffect(client.next, 3)).toEqual(["one", "two", "three"])
      }
    }))

  it.effect("answers coalesced frames of every size in order", () =>
    Effect.gen(function*() {
      const client = yield* (yield* startTiny({ workers })).connect
      const sizes = [1, 8183, 8184, 8185, 16_376, 3, 70_000, 131_064, 131_065, 2, 600_000, 3 * MIB, 5]
      const values = [...sizes, ...sizes].map((size, index) => String.fromCharCode(97 + index).repeat(size))
      client.send(...values.map((value, index) => `${index % 5 === 4 ? "echo" : "run"} ${value}`))
      for (const value of values) expect((yield* client.next) === value).toBe(true)
    }))

  it.effect("mutes a connection while its request is parked, and holds no Handler", () =>
    Effect.gen(function*() {
      const { catchUp, connect, release, seen } = yield* startTiny({ workers, handlers: 1 })
      const [client, other] = [yield* connect, yield* connect]
      client.send("park first", "echo second")
      yield* until(() => seen.routed.length > 0)
      yield* other.ask("echo other")
      yield* catchUp
      expect(seen.routed).toEqual(["park first", "echo other"])
      yield* release("first")
      expect([yield* client.next, yield* client.next]).toEqual(["first", "second"])
    }))

  it.effect("stays muted until the last byte of a response is written", () =>
    Effect.gen(function*() {
      const { catchUp, connect, seen } = yield* startTiny({ workers })
      const [client, other] = [yield* connect, yield* connect]
      client.socket.pause()
      client.send(`fill ${20 * MIB}`, "echo second")
      yield* until(() => seen.routed.length > 0)
      yield* other.ask("echo other")
      yield* catchUp
      expect(seen.routed).not.toContain("echo second")
      client.socket.resume()
      expect((yield* client.next).length).toBe(20 * MIB)
      expect(yield* client.next).toBe("second")
    }))

  it.effect("writes nothing for a request that wants no response, and reads on", () =>
    Effect.gen(function*() {
      const { connect, seen } = yield* startTiny({ workers })
      const client = yield* connect
      client.send("quiet a", "quiet b", "echo c")
      expect(yield* client.next).toBe("c")
      expect(seen.routed).toEqual(["quiet a", "quiet b", "echo c"])
    }))

  it.effect("hands a run over as one item", () =>
    Effect.gen(function*() {
      const { connect, seen } = yield* startTiny({ workers })
      const client = yield* connect
      client.send("run a", "run b", "run c", "echo d", "run e")
      expect(yield* Effect.replicateEffect(client.next, 5)).toEqual(["a", "b", "c", "d", "e"])
      expect(seen.submitted).toBe(3)
    }))

  it.effect("answers every whole request of a client that half-closes", () =>
    Effect.gen(function*() {
      const client = yield* (yield* startTiny({ workers })).connect
      const large = "z".repeat(100_000)
      client.socket.end(Buffer.concat([framed("echo a"), framed(`echo ${large}`), framed("echo cut").subarray(0, 6)]))
      yield* client.closed
      expect(client.connection.frames.map(String)).toEqual(["a", large])
    }))

  for (
    const [name, bytes, reason] of [
      ["a negative length", prefixOf(-1), "announced a frame of -1 bytes"],
      ["an empty frame", prefixOf(0), "announced a frame of 0 bytes"],
      ["a length past the limit", prefixOf(16 * MIB + 1), "outside 1 to 16777216"],
      ["a frame that does not decode", framed("nonsense"), "verb"],
      ["a request that the Router refuses", framed("close unwelcome"), "unwelcome"],
      ["a request that breaks the Router", framed("throw oops"), "oops"],
      ["a response that cannot be encoded", framed("fill -1"), "could not be encoded"]
    ] as const
  ) {
    it.effect(`closes only the connection that sent ${name}, after its earlier responses`, () =>
      Effect.gen(function*() {
        const { connect, seen } = yield* startTiny({ workers, handlers: 1 })
        const [client, other] = [yield* connect, yield* connect]
        client.socket.write(Buffer.concat([framed("run before"), bytes, framed("echo after")]))
        yield* client.closed
        expect(client.connection.frames.map(String)).toEqual(["before"])
        expect(yield* other.ask("echo alive")).toBe("alive")
        yield* until(() => seen.log.length > 0)
        expect(seen.log).toEqual([expect.stringContaining(reason)])
      }))
  }

  it.effect("frees the parked request of a connection that is reset", () =>
    Effect.gen(function*() {
      const { connect, seen } = yield* startTiny({ workers })
      const client = yield* connect
      client.send("park forever", "echo behind")
      yield* until(() => seen.routed.length > 0)
      client.socket.resetAndDestroy()
      yield* until(() => seen.freed.length > 0)
      expect(seen).toMatchObject({ freed: ["forever"], routed: ["park forever"] })
    }))
})

describe.each([0, 2])("a pool of %i workers", (workers) => {
  it.effect("logs only a few of a flood of bad requests, and counts the rest", () =>
    Effect.gen(function*() {
      const { connect, seen } = yield* startTiny({ workers, maxConnections: 1 })
      const offend = Effect.flatMap(connect, (client) => (client.send("close line\nbreak"), client.closed))
      yield* Effect.replicateEffect(offend, LINES_PER_WINDOW_MAX + 25)
      // The one place is free only once the last offence has been noted.
      const witness = yield* connect
      yield* witness.ask("echo noted")
      expect(seen.log).toHaveLength(LINES_PER_WINDOW_MAX)
      expect(seen.log[0]).toContain("line break")

      yield* TestClock.adjust(WINDOW_MS)
      witness.send("close again")
      yield* until(() => seen.log.length > LINES_PER_WINDOW_MAX)
      expect(seen.log.at(-1)).toContain("25 earlier warnings")
    }))

  it.effect("finishes the requests in hand when it stops, and hurries long polls", () =>
    Effect.gen(function*() {
      const { connect, release, seen, stop } = yield* startTiny({ workers, drainMs: 5000 })
      const [idle, polling, working] = [yield* connect, yield* connect, yield* connect]
      yield* idle.ask("echo idle")
      polling.send("poll hurried")
      working.send("park finished", "echo unread")
      yield* until(() => seen.routed.length === 3)

      const stopping = yield* Effect.forkChild(stop)
      expect(yield* polling.next).toBe("hurried")
      yield* idle.closed
      expect((yield* Effect.exit(connect))._tag).toBe("Failure")
      expect(stopping.pollUnsafe()).toBeUndefined()
      yield* release("finished")
      expect(yield* working.next).toBe("finished")
      yield* Fiber.join(stopping)
    }))

  it.effect("gives up on the requests in hand at the deadline", () =>
    Effect.gen(function*() {
      const { after, connect, seen, stop } = yield* startTiny({ workers, drainMs: 5000 })
      const clients = [yield* connect, yield* connect]
      for (const { send } of clients) send("park forever")
      yield* until(() => seen.routed.length === 2)
      const stopping = yield* Effect.forkChild(stop)
      yield* after(4999)
      expect(clients.map(({ connection }) => connection.isClosed)).toEqual([false, false])
      yield* TestClock.adjust(1)
      yield* Fiber.join(stopping)
      for (const { closed } of clients) yield* closed
      expect(seen.freed).toEqual(["forever", "forever"])
    }))
})
