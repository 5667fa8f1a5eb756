import { Consumer, consumerGroupChannel, Producer, stringDeserializers, stringSerializers } from "@platformatic/kafka"
import { main, reportOwnership, reportRecord } from "./common.mjs"

const options = (bootstrap) => ({ clientId: "interop", bootstrapBrokers: [bootstrap], retries: 200, retryDelay: 250 })

const produce = async (bootstrap, topic, compression, records) => {
  const producer = new Producer({ ...options(bootstrap), serializers: stringSerializers, idempotent: true })
  await producer.send({ compression, messages: records.map((record) => ({ ...record, topic })) })
  await producer.close()
}

/** The client has no events for ownership. It sets `assignments`, and traces the start of each classic join. */
const watchOwnership = (consumer) => {
  let assignments = null
  Object.defineProperty(consumer, "assignments", {
    get: () => assignments,
    set: (value) => {
      assignments = value
      reportOwnership((value ?? []).flatMap(({ partitions }) => partitions))
    }
  })
  consumerGroupChannel.start.subscribe(({ operation }) => operation === "joinGroup" && reportOwnership([]))
}

const consume = async (bootstrap, groupId, protocol, topics, inputClosed) => {
  const consumer = new Consumer({
    ...options(bootstrap),
    groupId,
    deserializers: stringDeserializers,
    ...protocol === "kip848" ? { groupProtocol: "consumer" } : { sessionTimeout: 10_000, heartbeatInterval: 500 }
  })
  watchOwnership(consumer)
  const stream = await consumer.consume({ topics, mode: "committed", fallbackMode: "earliest", maxWaitTime: 500 })
  stream.on(
    "data",
    ({ headers, key, offset, partition, value }) => reportRecord(partition, offset, key, value, headers.get("origin"))
  )
  await inputClosed
  reportOwnership([])
  await stream.close()
  await consumer.close()
}

await main(produce, consume)
