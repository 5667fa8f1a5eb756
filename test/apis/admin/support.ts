/** A broker with the topic `orders`, and short ways to ask it things. */
import * as Effect from "effect/Effect"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { ConfigOperation, DescribeConfigs, IncrementalAlterConfigs } from "../../../src/schema/messages/cluster.ts"
import { ListOffsets, Produce } from "../../../src/schema/messages/records.ts"
import { CreateTopics } from "../../../src/schema/messages/topics.ts"
import { buildBatch } from "../../../src/schema/records/buildBatch.ts"
import { record } from "../../schema/records/fixtures.ts"
import { startBroker } from "../../support/broker.ts"

export const topic = (resourceName) => ({ resourceType: 2, resourceName })
export const group = (resourceName) => ({ resourceType: 32, resourceName })
export const ORDERS = topic("orders")
export const BROKER = { resourceType: 4, resourceName: "1" }
export const CLUSTER = { resourceType: 4, resourceName: "" }

/** Stamped at the start of TestClock's time. */
export const batchOf = (count, fields = {}, options = {}) =>
  buildBatch(Array.from({ length: count }, () => record({ timestamp: 0, ...fields })), options)

export const entriesOf = (values) => Object.entries(values).map(([name, value]) => ({ name, value }))

/** Settings for a broker on disk, in a folder that lasts as long as the Scope. */
export const onDisk = Effect.acquireRelease(
  Effect.sync(() => ({ "log.storage": "disk", "log.dir": mkdtempSync(join(tmpdir(), "effect-broker-admin-")) })),
  (settings) => Effect.sync(() => rmSync(settings["log.dir"], { recursive: true }))
)

export const startAdmin = Effect.fnUntraced(function*(settings = {}) {
  const broker = yield* startBroker(settings)
  const first = (api, body, pick, version?) => Effect.map(broker.client.call(api, body, version), pick)

  const create = (name, numPartitions = 1, values = {}) =>
    broker.client.call(CreateTopics, { topics: [{ name, numPartitions, configs: entriesOf(values) }] })
  const edit = (resource, configs, validateOnly = false) =>
    first(IncrementalAlterConfigs, { resources: [{ ...resource, configs }], validateOnly }, (body) => body.responses[0])

  yield* create("orders", 2)
  return {
    ...broker,
    create,
    edit,
    /** A value of `undefined` deletes the override. */
    alter: (resource, values, validateOnly = false) =>
      edit(
        resource,
        entriesOf(values).map(({ name, value }) =>
          value === undefined
            ? { name, value: null, configOperation: ConfigOperation.Delete }
            : { name, value, configOperation: ConfigOperation.Set }
        ),
        validateOnly
      ),
    describe: (resource, key) =>
      first(
        DescribeConfigs,
        { resources: [{ ...resource, configurationKeys: [key] }], includeSynonyms: true },
        (body) => body.results[0].configs[0]
      ),
    produce: (records, name = "orders", index = 0) =>
      first(
        Produce,
        { acks: -1, timeoutMs: 30_000, topicData: [{ name, partitionData: [{ index, records }] }] },
        (body) => body.responses[0].partitionResponses[0],
        12
      ),
    startOffset: (name = "orders") =>
      first(
        ListOffsets,
        { topics: [{ name, partitions: [{ partitionIndex: 0, timestamp: -2 }] }] },
        (body) => body.topics[0].partitions[0].offset
      )
  }
})
