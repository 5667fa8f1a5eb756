/** The tests' own way to set a broker up and to look at it, through KafkaJS. */
import { type Admin, Kafka, logLevel } from "kafkajs"

export const connect = (bootstrap: string) =>
  new Kafka({ brokers: [bootstrap], logLevel: logLevel.NOTHING, retry: { retries: 10, maxRetryTime: 1000 } })

export const withAdmin = async <A>(bootstrap: string, use: (admin: Admin) => Promise<A>) => {
  const admin = connect(bootstrap).admin()
  await admin.connect()
  try {
    return await use(admin)
  } finally {
    await admin.disconnect()
  }
}

export const createTopics = (bootstrap: string, topics: ReadonlyArray<string>, numPartitions: number) =>
  withAdmin(
    bootstrap,
    (admin) => admin.createTopics({ topics: topics.map((topic) => ({ topic, numPartitions })), waitForLeaders: false })
  )
