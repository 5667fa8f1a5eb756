/** A broker in the test's own process and on its Clock: in memory, on a free port, with no workers. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BrokerLive } from "../../src/layers/BrokerLive.ts"
import type { Storage } from "../../src/layers/standardLayers.ts"
import { type SettingsInput, toGiven } from "../../src/schema/settings/BrokerSettings.ts"
import { Acceptor } from "../../src/services/Acceptor.ts"
import { Topics } from "../../src/services/Topics.ts"
import { openClient } from "./WireClient.ts"

const DEFAULTS: SettingsInput = {
  "listeners": "PLAINTEXT://127.0.0.1:0",
  "log.storage": "memory",
  "num.network.threads": 0,
  "shutdown.timeout.ms": 0
}

/** It lives until the Scope closes. `client` is one connection, and `connect` opens another. */
export const startBroker = Effect.fnUntraced(function*(settings: SettingsInput = {}, storage?: Storage) {
  const services = yield* Layer.build(BrokerLive(toGiven({ ...DEFAULTS, ...settings }), storage))
  const [{ port }] = Context.get(services, Acceptor).addresses
  const connect = openClient(port)
  return {
    services,
    topics: Context.get(services, Topics),
    port,
    bootstrap: `127.0.0.1:${port}`,
    connect,
    client: yield* connect
  }
})

/** Lets sockets and fibers run, without moving any clock, until `isDone`. The test's time limit bounds it. */
export const until = (isDone: () => unknown) =>
  Effect.gen(function*() {
    while (!isDone()) yield* Effect.callback<void>((resume) => void setImmediate(() => resume(Effect.void)))
  })
