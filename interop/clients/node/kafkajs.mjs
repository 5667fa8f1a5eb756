import kafkajs from "kafkajs"
import { main, reportOwnership, reportRecord } from "./common.mjs"

const { CompressionTypes, Kafka, logLevel, PartitionAssigners, Partitioners } = kafkajs

const connect = (bootstrap) =>
  new Kafka({ brokers: [bootstrap], logLevel: logLevel.WARN, retry: { maxRetryTime: 1000 } })

const produce = async (bootstrap, topic, codec, messages) => {
  const producer = connect(bootstrap).producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({
    topic,
    messages,
    compression: { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec]
  })
  await producer.disconnect()
}

/** KafkaJS has no event for a revocation, but asks its assigner for a subscription just before each join. */
const reportingAssigner = (context) => {
  const assigner = PartitionAssigners.roundRobin(context)
  const protocol = (subscription) => {
    reportOwnership([])
    return assigner.protocol(subscription)
  }
  return { ...assigner, protocol }
}

const consume = async (bootstrap, groupId, _protocol, topics, inputClosed) => {
  const consumer = connect(bootstrap).consumer({
    groupId,
    partitionAssigners: [reportingAssigner],
    sessionTimeout: 10_000,
    heartbeatInterval: 500,
    maxWaitTimeInMs: 500,
    retry: { maxRetryTime: 1000 }
  })
  consumer.on(
    consumer.events.GROUP_JOIN,
    ({ payload }) => reportOwnership(Object.values(payload.memberAssignment).flat())
  )
  consumer.on(consumer.events.CRASH, () => reportOwnership([]))
  await consumer.subscribe({ topics, fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ message, partition }) =>
      reportRecord(partition, message.offset, message.key, message.value, message.headers.origin)
  })
  await inputClosed
  reportOwnership([])
  await consumer.disconnect()
}

await main(produce, consume)
// KafkaJS can lose track of a socket while it reconnects, which would keep the process alive after it has disconnected.
process.stdout.write("", () => process.exit())
