import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { AcceptorLive, WAITING_LINE_MAX } from "../../src/layers/AcceptorLive.ts"
import { SupervisionLive } from "../../src/layers/SupervisionLive.ts"
import { TcpTransport } from "../../src/layers/TcpTransport.ts"
import { Processor } from "../../src/services/Processor.ts"
import { type Incoming, Transport } from "../../src/services/Transport.ts"
import { until } from "../support/broker.ts"
import { DEFAULTS, listener, startTiny } from "./tinyServer.ts"

describe.each([0, 1])("with %i workers", (workers) => {
  it.effect("makes a client over the broker's limit wait for a place, on any listener", () =>
    Effect.gen(function*() {
      const { catchUp, connectTo, ports, seen } = yield* startTiny({
        workers,
        maxConnections: 1,
        listeners: [listener("A"), listener("B")]
      })
      const first = yield* connectTo(ports[0])
      yield* first.ask("echo first")
      const second = yield* connectTo(ports[1])
      second.send("echo second")
      yield* catchUp
      expect(seen.routed).toEqual(["echo first"])
      first.socket.end()
      expect(yield* second.next).toBe("second")
    }))

  it.effect("keeps a listener's limit to that listener", () =>
    Effect.gen(function*() {
      const { catchUp, connectTo, ports, seen } = yield* startTiny({
        workers,
        listeners: [listener("A", { maxConnections: 1 }), listener("B")]
      })
      for (const port of [ports[0], ports[0], ports[1], ports[1]]) (yield* connectTo(port)).send(`echo ${port}`)
      yield* until(() => seen.routed.length === 3)
      yield* catchUp
      expect(seen.routed.filter((line) => line === `echo ${ports[0]}`)).toHaveLength(1)
    }))

  it.effect("closes a client over its address's limit, until a place is free", () =>
    Effect.gen(function*() {
      const { catchUp, connect, seen } = yield* startTiny({ workers, maxConnectionsPerAddress: 1 })
      const first = yield* connect
      yield* (yield* connect).closed
      expect(seen.log).toEqual([expect.stringContaining("127.0.0.1: that address is at its limit")])
      first.socket.end()
      yield* first.closed
      yield* catchUp
      expect(yield* (yield* connect).ask("echo again")).toBe("again")
    }))

  it.effect("lets an override, by host name, replace an address's limit", () =>
    Effect.gen(function*() {
      const { connect } = yield* startTiny({
        workers,
        maxConnectionsPerAddress: 0,
        maxConnectionsOverrides: { localhost: 2 }
      })
      const clients = yield* Effect.replicateEffect(connect, 3)
      expect([yield* clients[0].ask("echo a"), yield* clients[1].ask("echo b")]).toEqual(["a", "b"])
      yield* clients[2].closed
    }))

  it.effect("spaces new connections out to the creation rate", () =>
    Effect.gen(function*() {
      const { after, catchUp, connect, seen } = yield* startTiny({ workers, maxCreationRate: 2 })
      yield* Effect.replicateEffect(connect, 4)
      const assignedAfter = (ms: number) => Effect.map(after(ms), () => seen.assigned)
      yield* catchUp
      expect([seen.assigned, yield* assignedAfter(499), yield* assignedAfter(1), yield* assignedAfter(500)])
        .toEqual([2, 2, 3, 4])
    }))
})

it.effect("closes what overflows the waiting line, and the rest when it stops", () =>
  Effect.gen(function*() {
    let arrive: (incoming: Incoming) => void = () => {}
    let closed = 0
    let isStuck = false
    const incoming = { peer: { remoteAddress: "127.0.0.1" }, close: () => closed++ } as unknown as Incoming
    const Scripted = Layer.effect(
      Transport,
      Effect.map(
        Transport,
        (tcp) => Transport.of({ ...tcp, listen: (_, __, onIncoming) => Effect.sync(() => (arrive = onIncoming, 0)) })
      )
    ).pipe(Layer.provide(TcpTransport))
    const Stuck = Layer.succeed(Processor, { assign: () => Effect.suspend(() => (isStuck = true, Effect.never)) })

    yield* Effect.provide(
      Effect.gen(function*() {
        arrive(incoming)
        yield* until(() => isStuck)
        for (let count = 0; count < WAITING_LINE_MAX + 3; count++) arrive(incoming)
        expect(closed).toBe(3)
      }),
      Layer.provide(AcceptorLive(DEFAULTS), [Scripted, Stuck, SupervisionLive, Logger.layer([])])
    )
    expect(closed).toBe(WAITING_LINE_MAX + 4)
  }))
