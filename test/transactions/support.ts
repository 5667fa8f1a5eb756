import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { TransactionCoordinator } from "../../src/services/coordinators.ts"
import { createTopic } from "../apis/requests.ts"
import { FakeDisk } from "../log/FakeDisk.ts"
import { onFakeDisk, settle } from "../log/support.ts"
import { startBroker } from "../support/broker.ts"
import { KIP_890, WireProducer } from "./WireProducer.ts"

export const PAUSE_MS = 1000

const SETTINGS = {
  "log.retention.check.interval.ms": PAUSE_MS,
  "log.cleaner.backoff.ms": PAUSE_MS,
  "offsets.topic.num.partitions": 1,
  "transaction.state.log.num.partitions": 1
}

/** Runs a test's async function with the given tools, on the test's own Clock. */
export const scripted = (script) => () =>
  Effect.gen(function*() {
    const run = Effect.runPromiseWith(yield* Effect.context())
    const pass = (ms) => run(Effect.all([settle, TestClock.adjust(ms), settle]))

    /** A broker with the topic "t" of two partitions, unless its disk has that already. */
    const start = async ({ disk = new FakeDisk(), settings = {}, topicSettings = {} } = {}) => {
      const broker = await run(startBroker({ ...SETTINGS, ...settings }, onFakeDisk(disk)))
      if (!broker.topics.byName.has("t")) await run(createTopic(broker.client, "t", 2, topicSettings))
      const producer = async (protocol = KIP_890, id = "x", timeoutMs) => {
        const made = new WireProducer(await run(broker.connect), protocol, id)
        await made.init(timeoutMs)
        return made
      }
      const coordinator = Context.get(broker.services, TransactionCoordinator)
      const inShard = (decide) =>
        run(Effect.flatMap(coordinator.submit(0, (shard, reply) => reply(decide(shard))), ({ answer }) => answer))
      const partitionOf = (topic) => broker.topics.byName.get(topic).partitions[0]
      /** Closes the segment that takes appends. */
      const roll = (topic = "t") => run(Effect.flatMap(partitionOf(topic).log, (log) => log.roll))
      return { ...broker, disk, producer, inShard, partitionOf, roll }
    }
    yield* Effect.promise(() => script({ pass, run, start }))
  })
