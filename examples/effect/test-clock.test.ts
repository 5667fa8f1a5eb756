/** The broker's timers run on the test's clock, beside a Kafka client that keeps real time. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Broker, TestBroker } from "effect-broker/effect"
import { TestClock } from "effect/testing"
import { Kafka, logLevel, Partitioners } from "kafkajs"

const kafka = TestBroker.useSync(({ bootstrap }) => new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING }))

const connected = <Client extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: Client) =>
  Effect.acquireRelease(
    Effect.as(Effect.promise(() => client.connect()), client),
    () => Effect.promise(() => client.disconnect())
  )

it.effect("forgets a record after a week", () =>
  Effect.gen(function*() {
    const broker = yield* TestBroker
    const producer = yield* connected((yield* kafka).producer({ createPartitioner: Partitioners.DefaultPartitioner }))
    yield* Effect.promise(() => producer.send({ topic: "orders", messages: [{ value: "first" }] }))

    yield* TestClock.adjust("6 days")
    expect(yield* broker.read("orders")).toHaveLength(1)
    yield* TestClock.adjust("2 days")
    expect(yield* broker.read("orders")).toHaveLength(0)
  }).pipe(Effect.scoped, Effect.provide(Broker.layerTest())))

it.effect("skips that week while a consumer stays in its group", () =>
  Effect.gen(function*() {
    const broker = yield* TestBroker
    yield* broker.seed("orders", ["first"])
    const consumer = yield* connected((yield* kafka).consumer({ groupId: "packing", maxWaitTimeInMs: 20 }))
    yield* Effect.promise(() => consumer.subscribe({ topic: "orders", fromBeginning: true }))
    yield* Effect.promise(() => consumer.run({ eachMessage: async () => {} }))
    yield* broker.waitForNoLag("packing")

    yield* broker.skipTime("8 days")
    expect(yield* broker.read("orders")).toHaveLength(0)
    yield* broker.waitForStable("packing", { members: 1, timeoutMs: 0 })
  }).pipe(Effect.scoped, Effect.provide(Broker.layerTest())))
