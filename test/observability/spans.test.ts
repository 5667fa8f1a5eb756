/** What a broker tells its host's Tracer. */
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Layer, Option, Tracer } from "effect"
import { TestClock } from "effect/testing"
import { AuthorizerLive } from "../../src/layers/AuthorizerLive.ts"
import { QuotasLive } from "../../src/layers/QuotasLive.ts"
import { Authorizer, Quotas } from "../../src/services/access.ts"
import { GroupCoordinator } from "../../src/services/coordinators.ts"
import { Settings } from "../../src/services/Settings.ts"
import { FakeDisk } from "../log/FakeDisk.ts"
import { keyedBatch, onFakeDisk } from "../log/support.ts"
import { WireTopic } from "../log/WireTopic.ts"
import { startBroker, until } from "../support/broker.ts"

/** `body` is given `taken`, which yields the spans that have ended since it was last called. */
const traced = (body) => () => {
  let spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const taken = () => {
    const ended = spans.filter(({ status }) => status._tag === "Ended")
    spans = spans.filter((span) => !ended.includes(span))
    return ended.map(({ attributes, name, parent }) => ({
      name,
      ...Object.fromEntries(attributes),
      ...Option.isSome(parent) && { parent: parent.value.name }
    }))
  }
  return Effect.withTracer(Effect.gen(() => body(taken)), tracer)
}

const batchOf = (value) => keyedBatch([["key", value]], 0)

it.effect(
  "traces each change that an administrator makes",
  traced(function*(taken) {
    const { services, topics } = yield* startBroker()
    const access = yield* Effect.provideContext(Layer.build(Layer.merge(AuthorizerLive, QuotasLive)), services)
    const acl = {
      resourceType: "Topic",
      patternType: "Literal",
      resourceName: "t",
      principal: "User:a",
      host: "*",
      operation: "Read",
      permission: "Allow"
    }
    yield* Effect.withSpan(topics.create({ name: "t", partitionCount: 2, overrides: {} }), "request")
    yield* topics.update(topics.byName.get("t"), () => Effect.succeed({ partitionCount: 3 }), { validateOnly: true })
    yield* topics.remove(topics.byName.get("t"))
    yield* Context.get(services, Settings).update("cluster", () => Effect.succeed({ "log.retention.ms": "5" }))
    yield* Context.get(access, Authorizer).add([acl])
    yield* Context.get(access, Authorizer).remove([acl])
    yield* Context.get(access, Quotas).edit(
      [{ entity: { user: "a" }, values: new Map([["producer_byte_rate", 1]]) }],
      {}
    )
    expect(taken()).toEqual([
      { name: "request" },
      { name: "Topics.create", topic: "t", partitions: 2, validateOnly: false, parent: "request" },
      { name: "Topics.update", topic: "t", validateOnly: true },
      { name: "Topics.remove", topic: "t", count: 1 },
      { name: "Settings.update", reach: "cluster", validateOnly: false },
      { name: "Authorizer.add", count: 1 },
      { name: "Authorizer.remove", count: 1 },
      { name: "Quotas.edit", count: 1, validateOnly: false }
    ])
  })
)

it.effect(
  "traces a replay, and no Produce or Fetch",
  traced(function*(taken) {
    const disk = new FakeDisk()
    const produceAndFetch = Effect.scoped(Effect.gen(function*() {
      const { client, topics } = yield* startBroker({}, onFakeDisk(disk))
      if (!topics.byName.has("t")) yield* topics.create({ name: "t", partitionCount: 1, overrides: {} })
      const topic = new WireTopic(client)
      for (const value of "ab") expect((yield* Effect.promise(() => topic.produce(batchOf(value)))).errorCode).toBe(0)
      expect((yield* Effect.promise(() => topic.fetch())).errorCode).toBe(0)
      return taken().filter(({ name }) => !["Journal.replay", "Log.recover"].includes(name))
    }))
    expect(yield* produceAndFetch).toMatchObject([{ name: "Topics.create" }])
    expect(yield* produceAndFetch).toEqual([
      { name: "Partition.replay", topic: "t", partition: 0, batches: 2, bytes: 2 * batchOf("a").length }
    ])
  })
)

it.effect(
  "keeps a shard out of the span of the request that started it",
  traced(function*(taken) {
    const { services } = yield* startBroker()
    const groups = Context.get(services, GroupCoordinator)
    const askForSpan = Effect.gen(function*() {
      const ticket = yield* groups.submit(0, (_shard, reply) => reply(Fiber.getCurrent().currentSpanLocal))
      return yield* ticket.answer
    })
    expect(yield* Effect.withSpan(askForSpan, "request")).toBeUndefined()
    expect(taken()).toMatchObject([
      { name: "request" },
      { name: "Coordinator.load", topic: "__consumer_offsets", partition: 0 },
      { name: "Topics.create", parent: "Coordinator.load" }
    ])
  })
)

it.effect.each([
  ["Retention.delete", { "retention.ms": "10" }],
  ["Compaction.pass", { "cleanup.policy": "compact" }]
])("traces %s", ([name, overrides]) =>
  traced(function*(taken) {
    const pauses = { "log.retention.check.interval.ms": 1000, "log.cleaner.backoff.ms": 1000 }
    const { topics } = yield* Effect.withSpan(startBroker(pauses), "start")
    yield* topics.create({ name: "t", partitionCount: 1, overrides })
    const [partition] = topics.byName.get("t").partitions
    for (const value of "ab") yield* partition.committed(yield* partition.append(batchOf(value)))
    yield* partition.openedLog.roll
    taken()
    yield* TestClock.adjust(1000)
    let spans
    yield* until(() => (spans = taken()).length > 0)
    expect(spans).toEqual([{ name, topic: "t", partition: 0, from: 0, upTo: 2 }])
  })())
