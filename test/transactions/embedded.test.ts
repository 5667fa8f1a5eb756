import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { connected, consuming, kafkaOf, open, producerOf } from "../embedding/support.ts"
import { WireProducer } from "./WireProducer.ts"

it.effect("a test broker reads only what committed, and counts no marker or abort as lag", () =>
  Effect.gen(function*() {
    const { broker } = yield* open({ topics: { t: {} } })
    const producer = yield* connected(producerOf(kafkaOf(broker), { transactionalId: "x" }))
    for (const [value, outcome] of [["a", "abort"], ["b", "commit"], ["c", "abort"]]) {
      yield* Effect.promise(async () => {
        const transaction = await producer.transaction()
        await transaction.send({ topic: "t", messages: [{ value }] })
        await transaction[outcome]()
      })
    }
    expect(yield* broker.read("t")).toMatchObject([{ offset: 2, value: "b" }])
    const seen = yield* consuming(broker, "t")
    yield* broker.waitForNoLag("g", { topics: ["t"] })
    expect(seen.values).toEqual(["b"])
  }))

it.effect("skipping time expires a transactional id, and leaves an open transaction alone", () =>
  Effect.gen(function*() {
    const { broker, client } = yield* open({ topics: { t: {} } })
    const [idle, busy] = ["idle", "busy"].map((id) => new WireProducer(client, undefined, id))
    yield* Effect.promise(() => Promise.all([idle.init(), busy.init().then(() => busy.put("a"))]))
    yield* broker.skipTime("8 days")
    expect(yield* Effect.promise(() => Promise.all([idle.state(), busy.end(true)]))).toEqual([
      "TransactionalIdNotFound",
      "None"
    ])
  }))
