import { it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { createTopic } from "../apis/requests.ts"
import { startBroker } from "../support/broker.ts"
import { scenarios } from "./scenarios.ts"
import { WireProducer } from "./WireProducer.ts"

for (const { name, play, protocol } of scenarios) {
  it.effect(name, () =>
    Effect.gen(function*() {
      const { client } = yield* startBroker({ "group.initial.rebalance.delay.ms": 0 })
      yield* createTopic(client, "t", 2)
      const producer = new WireProducer(client, protocol, "writer")
      yield* Effect.promise(() => producer.init().then(() => play(producer)))
    }))
}
