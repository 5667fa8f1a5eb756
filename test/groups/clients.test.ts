/** The two Node clients, unchanged, in groups on an embedded broker. */
import { expect, it } from "@effect/vitest"
import { Consumer, stringDeserializers } from "@platformatic/kafka"
import * as Effect from "effect/Effect"
import { Kafka, logLevel, Partitioners } from "kafkajs"
import { vi } from "vitest"
import { startBroker } from "../support/broker.ts"
import { createTopic, WireGroup } from "./WireGroup.ts"

const PARTITIONS = [0, 1, 2, 3]
const SETTINGS = {
  "group.initial.rebalance.delay.ms": 0,
  "group.consumer.heartbeat.interval.ms": 100,
  "group.consumer.min.heartbeat.interval.ms": 100
}

const kafkaJs = (bootstrap: string) => new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING })

/** Each joins group `g`, and gives the values that it has read, the partitions that it owns and a way to leave. */
const joinWithKafkaJs = async (bootstrap: string) => {
  const consumer = kafkaJs(bootstrap).consumer({ groupId: "g", heartbeatInterval: 100, maxWaitTimeInMs: 100 })
  const values: Array<string> = []
  let owned: Array<number> = []
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => owned = payload.memberAssignment.t ?? [])
  await consumer.subscribe({ topic: "t", fromBeginning: true })
  await consumer.run({ eachMessage: async ({ message }) => void values.push(String(message.value)) })
  return { values, owned: () => owned, leave: () => consumer.disconnect() }
}

const joinWithPlatformatic = (options) => async (bootstrap: string) => {
  const consumer = new Consumer({
    clientId: "test",
    groupId: "g",
    bootstrapBrokers: [bootstrap],
    deserializers: stringDeserializers,
    ...options
  })
  const values: Array<string> = []
  const stream = await consumer.consume({
    topics: ["t"],
    mode: "committed",
    fallbackMode: "earliest",
    maxWaitTime: 100
  })
  stream.on("data", ({ value }) => values.push(value))
  const owned = () => (consumer.assignments ?? []).flatMap(({ partitions }) => partitions)
  return { values, owned, leave: () => stream.close().then(() => consumer.close()) }
}

const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 20 })

it.live.each([
  { name: "KafkaJS", join: joinWithKafkaJs, isModern: false },
  { name: "@platformatic/kafka", join: joinWithPlatformatic({ heartbeatInterval: 100 }), isModern: false },
  { name: "@platformatic/kafka, KIP-848", join: joinWithPlatformatic({ groupProtocol: "consumer" }), isModern: true }
])(
  "$name: members share a topic, and each takes up where another committed",
  ({ isModern, join }) =>
    Effect.gen(function*() {
      const { bootstrap, client } = yield* startBroker(SETTINGS)
      const group = new WireGroup(client)
      const producer = kafkaJs(bootstrap).producer({ createPartitioner: Partitioners.DefaultPartitioner })
      yield* Effect.acquireRelease(
        Effect.promise(() => producer.connect()),
        () => Effect.promise(() => producer.disconnect())
      )

      /** Sends a record to each partition, and waits until the group has committed past them. */
      const deliver = async (round: number) => {
        const messages = PARTITIONS.map((partition) => ({ partition, value: `${round}/${partition}` }))
        await producer.send({ topic: "t", messages })
        await eventually(async () => expect(await group.committed()).toEqual(PARTITIONS.map(() => round)))
      }
      const valuesOf = (round: number) => PARTITIONS.map((partition) => `${round}/${partition}`)

      yield* Effect.promise(async () => {
        await createTopic(client, "t", PARTITIONS.length)
        const first = await join(bootstrap)
        await deliver(1)
        expect("groupEpoch" in await group.describe()).toBe(isModern)

        const second = await join(bootstrap)
        await eventually(() => expect([first.owned().length, second.owned().length]).toEqual([2, 2]))
        expect(new Set([...first.owned(), ...second.owned()])).toEqual(new Set(PARTITIONS))
        await deliver(2)

        await first.leave()
        await eventually(() => expect(second.owned()).toHaveLength(4))
        await deliver(3)
        await second.leave()

        // A fetch that was sent before a rebalance may still be delivered, so either member may have any of round 2.
        expect(new Set([...first.values, ...second.values])).toEqual(new Set([1, 2, 3].flatMap(valuesOf)))
        expect(new Set(second.values.filter((value) => !value.startsWith("2/")))).toEqual(new Set(valuesOf(3)))
        expect((await group.describe()).groupState).toBe("Empty")
      })
    })
)
