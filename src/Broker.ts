/** The broker as a service of an Effect application. It serves for as long as its Layer is open. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BrokerLive, type StartError } from "./layers/BrokerLive.ts"
import { type SettingsInput, toGiven } from "./schema/settings/BrokerSettings.ts"
import { formatHostPort } from "./schema/settings/listeners.ts"
import { Acceptor } from "./services/network/Acceptor.ts"
import { Supervision } from "./services/Supervision.ts"

export interface BrokerOptions {
  /** By Kafka's names, as in `server.properties`. */
  readonly settings?: SettingsInput
}

const FOR_TESTS: SettingsInput = {
  "listeners": "PLAINTEXT://127.0.0.1:0",
  "log.storage": "memory",
  // TestClock reaches only the timers of this thread.
  "num.network.threads": 0,
  // Real clients stamp records with the wall time, while TestClock starts in 1970.
  "log.message.timestamp.after.max.ms": Number.MAX_SAFE_INTEGER,
  // Nobody would move the clock past these two waits.
  "group.initial.rebalance.delay.ms": 0,
  "shutdown.timeout.ms": 0
}

const LOOPBACK_OF: Readonly<Record<string, string>> = { "": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1" }

export class Broker extends Context.Service<Broker, {
  /** The `host:port` at which a client on this machine reaches the first listener. */
  readonly bootstrap: string
  /** Completes if a part of the broker dies of a defect. The application should then close the Layer. */
  readonly failure: Effect.Effect<Cause.Cause<unknown>>
}>()("effect-broker/Broker") {
  /** A broker with the program's defaults: on disk in `./data`, at 127.0.0.1:9092. */
  static layer(options: BrokerOptions = {}): Layer.Layer<Broker, StartError> {
    const make = Effect.gen(function*() {
      const [{ host, port }] = (yield* Acceptor).addresses
      const { failure } = yield* Supervision
      return Broker.of({ bootstrap: formatHostPort(LOOPBACK_OF[host] ?? host, port), failure })
    })
    return Layer.provide(Layer.effect(Broker, make), BrokerLive(toGiven(options.settings ?? {})))
  }

  /** A broker in memory, on a free port, with every timer on the test's Clock. */
  static layerTest(options: BrokerOptions = {}): Layer.Layer<Broker, StartError> {
    return Broker.layer({ settings: { ...FOR_TESTS, ...options.settings } })
  }
}
