/** The broker's timers run on the test's clock, so a week of retention passes in a moment. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Broker } from "effect-broker/effect"
import { TestClock } from "effect/testing"
import { Kafka, logLevel, Partitioners } from "kafkajs"

const connected = <Client extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: Client) =>
  Effect.acquireRelease(
    Effect.as(Effect.promise(() => client.connect()), client),
    () => Effect.promise(() => client.disconnect())
  )

it.effect("forgets a record after a week", () =>
  Effect.gen(function*() {
    const kafka = new Kafka({ brokers: [(yield* Broker).bootstrap], logLevel: logLevel.NOTHING })
    const producer = yield* connected(kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner }))
    const admin = yield* connected(kafka.admin())
    const offsets = Effect.promise(() => admin.fetchTopicOffsets("orders"))

    // The record is stamped on the test's clock, which starts at 0.
    yield* Effect.promise(() => producer.send({ topic: "orders", messages: [{ value: "first", timestamp: "1" }] }))
    yield* TestClock.adjust("6 days")
    expect(yield* offsets).toMatchObject([{ low: "0", high: "1" }])
    yield* TestClock.adjust("2 days")
    expect(yield* offsets).toMatchObject([{ low: "1", high: "1" }])
  }).pipe(Effect.scoped, Effect.provide(Broker.layerTest({ settings: { "connections.max.idle.ms": -1 } }))))
