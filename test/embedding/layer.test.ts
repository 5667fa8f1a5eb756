import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Context, Effect, Fiber, Layer, Metric, Schema, Tracer } from "effect"
import { TestClock } from "effect/testing"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { Acceptor, Broker, Handler, Layers, LogStore, Processor, Topic } from "../../src/effect.ts"
import { Fetch, Produce } from "../../src/schema/messages/records.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { batchOf, createTopic, fetchRequest, produce, produceRequest, wanting } from "../apis/requests.ts"
import { until } from "../support/broker.ts"
import { openClient, requestFrame } from "../support/WireClient.ts"
import { open, portOf, scratchFolder, valuesOf } from "./support.ts"

const SMALL = { "log.storage": "memory", "num.network.threads": 0 } as const
const Texts = Topic.make("t", { value: Schema.String })

const clientOf = (layer) =>
  Effect.flatMap(Layer.build(layer), (services) => openClient(portOf(Context.get(services, Broker))))

it.live("takes a setting from Config over its options", () =>
  Effect.gen(function*() {
    const config = (env) => ConfigProvider.layer(ConfigProvider.fromEnv({ env }))
    const layer = Broker.layerConfig({ port: 0, settings: { ...SMALL, "num.partitions": 2, "node.id": 5 } })
    const client = yield* clientOf(Layer.provide(layer, config({ KAFKA_NUM_PARTITIONS: "3" })))
    expect(yield* client.call(Metadata, { topics: [{ name: "t" }] }))
      .toMatchObject({ controllerId: 5, topics: [{ partitions: { length: 3 } }] })
    const failure = yield* Effect.flip(Layer.build(Layer.provide(layer, config({ KAFKA_NUM_PARTITIONS: "many" }))))
    expect(failure).toMatchObject({ _tag: "SettingError", message: expect.stringContaining("num.partitions") })
  }))

it.live("keeps two brokers apart, and says that a port is taken", () =>
  Effect.gen(function*() {
    const [first, second] = [yield* open(), yield* open()]
    yield* first.run(Texts.publish({ value: "mine" }))
    expect([yield* valuesOf(first.broker, "t"), yield* valuesOf(second.broker, "t")]).toEqual([["mine"], []])
    const third = Broker.layer({ port: portOf(first.broker), settings: SMALL })
    expect(yield* Effect.flip(Layer.build(third))).toMatchObject({ _tag: "ListenError" })
  }))

it.live("uses the host's logger, tracer and metrics, and leaves none of its series behind", () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const seriesCount = Effect.map(Metric.snapshot, (all) => all.filter(({ id }) => id.endsWith("_up")).length)
  return Effect.gen(function*() {
    yield* Effect.scoped(Effect.gen(function*() {
      const { client, log, run } = yield* open({ middleware: (request, next) => Effect.withSpan(next, request.api) })
      yield* run(Texts.publish({ value: "a" }))
      yield* client.call(Metadata, { topics: [] })
      client.connection.socket.write(Buffer.alloc(4, 255))
      yield* until(() => log.some((line) => line.includes("Closed the connection")))
      expect(spans.map(({ name }) => name)).toEqual(["publish t", "Topics.create", "Metadata"])
      expect(yield* seriesCount).toBe(1)
    }))
    expect(yield* seriesCount).toBe(0)
  }).pipe(Effect.withTracer(tracer), Effect.provideService(Metric.MetricRegistry, new Map()))
})

it.live("runs on the Layers that it is given", () =>
  Effect.gen(function*() {
    const calls = new Set()
    const noting = (service, method, standard) =>
      Layer.effect(
        service,
        Effect.map(service, (inner) => ({
          ...inner,
          [method]: (...args) => {
            calls.add(method)
            return inner[method](...args)
          }
        }))
      ).pipe(Layer.provideMerge(standard))
    const directory = scratchFolder()
    const layers = {
      acceptor: Layer.tap(
        Layers.acceptor,
        (services) => Effect.sync(() => calls.add(Context.get(services, Acceptor).addresses[0].listener))
      ),
      processor: noting(Processor, "assign", Layers.processor),
      handler: noting(Handler, "submit", Layers.handler),
      storage: noting(LogStore, "open", Layers.diskStorage)
    }
    const client = yield* clientOf(Broker.layer({ port: 0, directory, settings: { "log.storage": "memory" }, layers }))
    expect(yield* produce(client, yield* createTopic(client, "t"), batchOf(["a"]))).toMatchObject({ errorCode: 0 })
    expect([...calls]).toEqual(["PLAINTEXT", "assign", "submit", "open"])
    expect(existsSync(join(directory, "t-0"))).toBe(true)
  }))

it.effect("logs one refused batch of a request, and refuses them all", () =>
  Effect.gen(function*() {
    const { client, log } = yield* open()
    const partitionData = [0, 1, 2].map((index) => ({ index, records: batchOf(["a"]) }))
    const { responses } = yield* client.call(Produce, { acks: 1, topicData: [{ name: "none", partitionData }] }, 12)
    expect(responses[0].partitionResponses.map(({ errorCode }) => errorCode)).toEqual([3, 3, 3])
    expect(log).toEqual([expect.stringContaining("Refused a batch for none-0")])
  }))

describe("middleware", () => {
  it.effect("may refuse a request, which is then not carried out", () =>
    Effect.gen(function*() {
      const middleware = (request, next) =>
        request.topics.includes("secret") ? request.refuse("TOPIC_AUTHORIZATION_FAILED") : next
      const { broker, client } = yield* open({ middleware, topics: { secret: {}, t: {} } })
      const write = (name) =>
        Effect.map(produce(client, { name }, batchOf(["a"]), { version: 12 }), (it) => it.errorCode)
      expect([yield* write("secret"), yield* write("t")]).toEqual([29, 0])
      expect(yield* valuesOf(broker, "secret")).toEqual([])
    }))

  it.effect("spans a long poll without holding the only Handler, and ends with its connection", () =>
    Effect.gen(function*() {
      const ended = []
      const middleware = ({ api }, next) =>
        Effect.onExit(next, (exit) => Effect.sync(() => ended.push(`${api} ${exit._tag}`)))
      const { client, connect } = yield* open({ middleware, settings: { "num.io.threads": 1 } })
      const request = fetchRequest([wanting(yield* createTopic(client, "t"))], { maxWaitMs: 59_000 })
      const [other, leaver] = [yield* connect, yield* connect]
      const poll = yield* Effect.forkChild(client.call(Fetch, request), { startImmediately: true })
      leaver.connection.socket.write(requestFrame(Fetch, request))
      yield* other.call(Metadata, { topics: [] })
      leaver.connection.socket.resetAndDestroy()
      yield* until(() => ended.length === 3)
      yield* TestClock.adjust(59_000)
      yield* Fiber.join(poll)
      expect(ended).toEqual(["CreateTopics Success", "Metadata Success", "Fetch Failure", "Fetch Success"])
    }))

  it.live("that waits keeps the order of writes, even from a producer that has gone", () =>
    Effect.gen(function*() {
      let delayMs = 20
      const { broker, client } = yield* open({ middleware: (_, next) => Effect.delay(next, delayMs -= 5) })
      const topic = yield* createTopic(client, "t")
      const frames = ["a", "b", "c"].map((value) =>
        requestFrame(Produce, produceRequest(topic, batchOf([value]), { acks: 0 }))
      )
      client.connection.socket.end(Buffer.concat(frames))
      expect((yield* broker.read("t", { count: 3 })).map(({ value }) => value)).toEqual(["a", "b", "c"])
    }))

  it.effect.each([Effect.die("broken"), Effect.interrupt])(
    "that breaks costs only its connection: %#",
    (broken) =>
      Effect.gen(function*() {
        const middleware = ({ version }, next) => version === 1 ? broken : next
        const { client, connect } = yield* open({ middleware, settings: { "num.io.threads": 1 } })
        yield* Effect.promise(() => expect(client.send(Metadata, { topics: [] }, 1)).rejects.toThrow("closed"))
        expect(yield* (yield* connect).call(Metadata, { topics: [] })).toMatchObject({ topics: [] })
      })
  )
})
