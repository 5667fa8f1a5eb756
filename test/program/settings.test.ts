/** Settings that the stages and the store are tested without: each must arrive there from its name. */
import { assert, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import koffi from "koffi"
import { Server } from "node:net"
import { onTestFinished, vi } from "vitest"
import { loadSyscalls } from "../../src/runtime/syscalls.ts"
import { Fetch } from "../../src/schema/messages/records.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { batchOf, fetchRequest, partitionsOf, produce, startWithTopic, valuesIn, wanting } from "../apis/requests.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { temporaryFolder } from "../log/support.ts"
import { roundTrips, startBroker, until } from "../support/broker.ts"

const onLinux = it.effect.runIf(process.platform === "linux")
const ask = (client) => client.send(Metadata, { topics: [] }).then(() => "answered", () => "closed")

/** The call is still made. */
const watch = (owner, name) => {
  const spy = vi.spyOn(owner, name)
  onTestFinished(() => spy.mockRestore())
  return spy.mock
}

it.effect.each([
  { "max.connections.per.ip": 1 },
  { "max.connections.per.ip.overrides": "127.0.0.1:1" }
])("%j closes a second connection", (settings) =>
  Effect.gen(function*() {
    const { client, connect } = yield* startBroker(settings)
    assert.equal(yield* Effect.promise(() => ask(client)), "answered")
    const second = yield* connect
    assert.equal(yield* Effect.promise(() => ask(second)), "closed")
  }))

it.effect.each([
  [{ "max.connections": 1 }, (first) => Effect.sync(() => first.close())],
  [{ "listener.name.plaintext.max.connections": 1 }, (first) => Effect.sync(() => first.close())],
  [{ "max.connection.creation.rate": 1 }, () => TestClock.adjust(1000)]
])("%j makes a second connection wait", ([settings, makeRoom]) =>
  Effect.gen(function*() {
    const { client, connect } = yield* startBroker(settings)
    yield* client.call(Metadata, { topics: [] })
    let outcome
    void ask(yield* connect).then((result) => outcome = result)
    yield* roundTrips(client)
    assert.isUndefined(outcome)
    yield* makeRoom(client)
    yield* until(() => outcome)
    assert.equal(outcome, "answered")
  }))

it.effect("socket.request.max.bytes and connections.max.idle.ms close connections", () =>
  Effect.gen(function*() {
    const { client, connect } = yield* startBroker({ "socket.request.max.bytes": 100, "connections.max.idle.ms": 5000 })
    const large = yield* connect
    const sent = large.send(Metadata, { topics: [{ name: "t".repeat(100) }] })
    assert.equal(yield* Effect.promise(() => sent.then(() => "answered", () => "closed")), "closed")
    yield* client.call(Metadata, { topics: [] })
    yield* Effect.andThen(TestClock.adjust(4999), Effect.flatMap(connect, roundTrips))
    assert.isFalse(client.connection.isClosed)
    yield* TestClock.adjust(1)
    yield* until(() => client.connection.isClosed)
  }))

onLinux("the socket settings reach the system", () =>
  Effect.gen(function*() {
    const [listens, sizings] = [watch(Server.prototype, "listen"), watch(loadSyscalls(), "setBufferBytes")]
    const { client } = yield* startBroker({
      "socket.listen.backlog.size": 7,
      "socket.send.buffer.bytes": 20_000,
      "socket.receive.buffer.bytes": 30_000
    })
    yield* client.call(Metadata, { topics: [] })
    const getsockopt = koffi.load("libc.so.6").func("int getsockopt(int, int, int, void *, void *)")
    const [SOL_SOCKET, SO_SNDBUF, SO_RCVBUF] = [1, 7, 8]
    const sizes = [SO_SNDBUF, SO_RCVBUF].map((option) => {
      const value = new Int32Array(1)
      getsockopt(sizings.calls[0][0], SOL_SOCKET, option, value, Int32Array.of(4))
      // Linux doubles what it is given.
      return value[0] / 2
    })
    assert.deepEqual([listens.calls[0][0].backlog, ...sizes], [7, 20_000, 30_000])
  }))

onLinux("records on disk leave by sendfile", () =>
  Effect.gen(function*() {
    const sends = watch(loadSyscalls(), "sendfile")
    const settings = { "log.storage": "disk", "log.dir": yield* temporaryFolder }
    const { client, topic } = yield* startWithTopic({ settings })
    const value = "v".repeat(30_000)
    yield* produce(client, topic, batchOf([value]))
    const [data] = partitionsOf(yield* client.call(Fetch, fetchRequest([wanting(topic, [{ partition: 0 }])])))
    assert.deepEqual(valuesIn(data), [value])
    assert.deepEqual(sends.results.map((result) => result.value), [data.records.length])
  }))

it.effect("the bounds of a classic session are those that were set", () =>
  Effect.gen(function*() {
    const bounds = { "group.min.session.timeout.ms": 100, "group.max.session.timeout.ms": 200 }
    const { client } = yield* startBroker({ ...bounds, "group.initial.rebalance.delay.ms": 0 })
    const join = (sessionTimeoutMs) => new WireGroup(client, `g${sessionTimeoutMs}`).join({ sessionTimeoutMs })
    const answers = yield* Effect.promise(() => Promise.all([99, 100, 200, 201].map(join)))
    assert.deepEqual(answers.map(({ errorCode }) => errorCode), [26, 0, 0, 26])
  }))
