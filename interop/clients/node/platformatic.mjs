import { Consumer, consumerGroupChannel, Producer, stringDeserializers, stringSerializers } from "@platformatic/kafka"
import { setTimeout as sleep } from "node:timers/promises"
import { main, reportOwnership, reportRecord } from "./common.mjs"

const COMMIT_PAUSE_MS = 100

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

/**
 * Stands in for `autocommit` in a classic group, until the stream closes. That queues commits behind the member's own
 * join, and answers each one's ILLEGAL_GENERATION with another join, so a leader can rebalance without end, on Kafka too.
 */
const commitBetweenJoins = async (consumer, stream) => {
  const joins = new Set()
  const latest = new Map()
  consumerGroupChannel.start.subscribe((call) => call.operation === "joinGroup" && joins.add(call))
  consumerGroupChannel.asyncStart.subscribe((call) => joins.delete(call) && latest.clear())
  stream.on("data", (message) => latest.set(`${message.topic}/${message.partition}`, message))
  // A fetch that was sent before a join may deliver from a partition that has since moved.
  const isOwned = ({ partition, topic }) =>
    consumer.assignments?.some((owned) => owned.topic === topic && owned.partitions.includes(partition))

  while (!stream.closed) {
    await sleep(COMMIT_PAUSE_MS)
    const offsets = [...latest.values()].filter(isOwned)
      .map(({ offset, partition, topic }) => ({ topic, partition, offset: offset + 1n, leaderEpoch: -1 }))
    if (joins.size > 0 || offsets.length === 0) continue
    latest.clear()
    await consumer.commit({ offsets }).catch(console.error)
  }
}

const consume = async (bootstrap, groupId, protocol, topics, inputClosed) => {
  const isClassic = protocol !== "kip848"
  const consumer = new Consumer({
    ...options(bootstrap),
    groupId,
    deserializers: stringDeserializers,
    ...isClassic ? { sessionTimeout: 10_000, heartbeatInterval: 500 } : { groupProtocol: "consumer" }
  })
  watchOwnership(consumer)
  const stream = await consumer.consume({
    topics,
    mode: "committed",
    fallbackMode: "earliest",
    maxWaitTime: 500,
    autocommit: !isClassic
  })
  const committing = isClassic && commitBetweenJoins(consumer, stream)
  stream.on(
    "data",
    ({ headers, key, offset, partition, value }) => reportRecord(partition, offset, key, value, headers.get("origin"))
  )
  await inputClosed
  reportOwnership([])
  await stream.close()
  await committing
  await consumer.close()
}

await main(produce, consume)
