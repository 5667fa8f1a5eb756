import { randomUUID } from "node:crypto"
import { connect } from "../support/admin.ts"
import { eventually } from "../support/process.ts"

/** Reads a topic from its start, until it has seen the value `last`. */
export const readUntil = async (bootstrap: string, topic: string, last: string) => {
  const consumer = connect(bootstrap).consumer({ groupId: randomUUID(), maxWaitTimeInMs: 100 })
  const values: Array<string> = []
  await consumer.connect()
  try {
    await consumer.subscribe({ topic, fromBeginning: true })
    await consumer.run({ eachMessage: async ({ message }) => void values.push(String(message.value)) })
    await eventually(() => `${last} in ${topic}, which ends with ${values.at(-1)}`, () => values.includes(last))
    return values
  } finally {
    await consumer.disconnect()
  }
}
