/**
 * A broker in the test's own process and on its Clock: in memory, and on a free port.
 *
 * Its Processor runs on this thread, and in vitest's project "worker" on a thread of its own, so a test of an API takes
 * both paths. A worker's timers (throttles, idle connections) are not on TestClock, and turns of this thread's event
 * loop say nothing of it. So wait for a sign, such as `untilParked`, before moving the clock or checking for silence.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BrokerLive } from "../../src/layers/BrokerLive.ts"
import type { Storage } from "../../src/layers/standardLayers.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { type SettingsInput, toGiven } from "../../src/schema/settings/BrokerSettings.ts"
import { Acceptor } from "../../src/services/Acceptor.ts"
import { Handler } from "../../src/services/Handler.ts"
import { Topics } from "../../src/services/Topics.ts"
import { openClient, type WireClient } from "./WireClient.ts"

const DEFAULTS: SettingsInput = {
  "listeners": "PLAINTEXT://127.0.0.1:0",
  "log.storage": "memory",
  "num.network.threads": Number(process.env.TEST_NETWORK_THREADS ?? 0),
  "shutdown.timeout.ms": 0
}

/** It lives until the Scope closes. `client` is one connection, and `connect` opens another. */
export const startBroker = Effect.fnUntraced(function*(settings: SettingsInput = {}, storage?: Storage) {
  const services = yield* Layer.build(BrokerLive(toGiven({ ...DEFAULTS, ...settings }), storage))
  const [{ port }] = Context.get(services, Acceptor).addresses
  const connect = openClient(port)
  const parkedRuns = () => Effect.runSync(Context.get(services, Handler).stats).parkedRuns
  return {
    services,
    topics: Context.get(services, Topics),
    port,
    bootstrap: `127.0.0.1:${port}`,
    connect,
    client: yield* connect,
    parkedRuns,
    /** Until so many connections have a request that has been routed, and waits. */
    untilParked: (count: number) => until(() => parkedRuns() === count)
  }
})

/** Lets sockets and fibers run, without moving any clock, until `isDone`. The test's time limit bounds it. */
export const until = (isDone: () => unknown) =>
  Effect.gen(function*() {
    while (!isDone()) yield* Effect.callback<void>((resume) => void setImmediate(() => resume(Effect.void)))
  })

/**
 * A barrier: requests through `client`'s Processor and back. That Processor reads what others sent earlier along with
 * the first, a Handler has it by the second, and an answer or a close that is not held back arrives before the third.
 */
export const roundTrips = (client: WireClient) =>
  Effect.replicateEffect(client.call(Metadata, { topics: [] }), 3, { discard: true })
