/** What a connection can cost before it has authenticated, or by being slow. */
import { expect, it } from "@effect/vitest"
import { Context, Effect } from "effect"
import { TestClock } from "effect/testing"
import { TRICKLE_MS } from "../../../src/fibers/processorLoop.ts"
import { STRANGERS_MAX } from "../../../src/network/Reception.ts"
import { TRICKLE_BYTES } from "../../../src/network/state/Intake.ts"
import { SaslHandshake } from "../../../src/schema/messages/security.ts"
import { Metadata } from "../../../src/schema/messages/topics.ts"
import { Processor } from "../../../src/services/Processor.ts"
import { startTiny } from "../../network/tinyServer.ts"
import { roundTrips, until } from "../../support/broker.ts"
import { framed } from "../../support/FrameSocket.ts"
import { openClient } from "../../support/WireClient.ts"
import { closed, plainLogin, startSecured, upsertion } from "./support.ts"

/** The head of a TLS record of 16,000 bytes, and then some of them. */
const SLOW_HELLO = Buffer.concat([Buffer.from("1603013e80", "hex"), Buffer.alloc(100, 1)])
const SLOW_FRAME = framed("x".repeat(8000))

it.effect("closes at the deadline whoever sends a byte a second, in TLS, in SASL or in a frame", () =>
  Effect.gen(function*() {
    const { admin, ports, services, stranger, tlsClient } = yield* startSecured()
    const [known, knownSlow] = [yield* stranger, yield* stranger]
    for (const client of [known, knownSlow]) yield* plainLogin(client)
    const secured = yield* tlsClient()
    const [silent, ...slow] = [
      [yield* stranger, Buffer.alloc(0)],
      [yield* openClient(ports.SSL), SLOW_HELLO],
      [yield* tlsClient({ port: ports.SASL_SSL }), SLOW_FRAME],
      [yield* stranger, SLOW_FRAME],
      [yield* tlsClient(), framed("x".repeat(1e6))],
      [knownSlow, framed("x".repeat(1e6))],
      [yield* openClient(ports.PLAINTEXT), framed("x".repeat(1e6))]
    ]
    for (let second = 0; second < 10; second++) {
      for (const [client, bytes] of slow) client.connection.socket.write(bytes.subarray(second, second + 1))
      yield* roundTrips(admin)
      expect([silent, ...slow].filter(([client]) => client.connection.isClosed)).toEqual([])
      expect((yield* Context.get(services, Processor).stats)[0].requestBudgetUsedBytes).toBe(0)
      yield* TestClock.adjust(1000)
    }
    for (const [client] of [silent, ...slow]) yield* closed(client)
    for (const client of [admin, known, secured]) yield* client.call(Metadata, { topics: [] })
  }))

it.effect.each([0, 1])(
  "lets a slow frame grow, and frees one that has stopped, with %i workers",
  (workers) =>
    Effect.gen(function*() {
      const { after, connect, seen, stats } = yield* startTiny({ workers })
      const [steady, stopped] = [yield* connect, yield* connect]
      const value = "x".repeat(4 * TRICKLE_BYTES)
      const bytes = framed(`echo ${value}`)
      stopped.socket.write(framed("x".repeat(1e6)).subarray(0, 100_000))
      for (let at = 0; at < bytes.length; at += TRICKLE_BYTES) {
        steady.socket.write(bytes.subarray(at, at + TRICKLE_BYTES))
        yield* after(at > 0 ? TRICKLE_MS : 0)
      }
      expect(yield* steady.next).toBe(value)
      expect(seen.log).toEqual([expect.stringContaining("it sent a frame too slowly")])
      expect((yield* stats).processors[0].requestBudgetUsedBytes).toBe(0)
    })
)

it.effect("closes the oldest of too many strangers, so that a client can still log in", () =>
  Effect.gen(function*() {
    const { logIn, stranger } = yield* startSecured()
    const known = yield* stranger
    yield* plainLogin(known)
    const crowd = yield* Effect.replicateEffect(stranger, STRANGERS_MAX + 2)
    expect(yield* logIn("SCRAM-SHA-512", "alice", "secret")).toBe("User:alice")
    yield* Effect.forEach(crowd.slice(0, 3), closed)
    expect(crowd.filter(({ connection }) => connection.isClosed)).toHaveLength(3)
    yield* known.call(Metadata, { topics: [] })
  }))

it.effect("serves other connections while passwords wait to be hashed", () =>
  Effect.gen(function*() {
    const { admin, alter, stranger } = yield* startSecured()
    yield* alter({ upsertions: [upsertion("bob", "b", 2, 16_384)] })
    const guessers = yield* Effect.replicateEffect(stranger, 100)
    let refused = 0
    for (const each of guessers) yield* Effect.forkChild(Effect.map(plainLogin(each, "bob", "guess"), () => refused++))
    yield* until(() => refused > 0)
    yield* admin.call(Metadata, { topics: [] })
    yield* (yield* stranger).call(SaslHandshake, { mechanism: "SCRAM-SHA-256" })
    expect(refused).toBeLessThan(guessers.length)
  }))
