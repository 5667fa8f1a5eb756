/**
 * An ordinary KafkaJS service, which knows nothing of the broker that tests it. A request that is sent again may be
 * stored twice, so each has an id, and the ledger applies an id once.
 */
import { Kafka, logLevel, Partitioners } from "kafkajs"

export interface Payment {
  readonly id: string
  readonly cents: number
}

const ATTEMPTS_MAX = 3

export const startPayments = async (brokers: Array<string>) => {
  const kafka = new Kafka({ brokers, clientId: "payments", logLevel: logLevel.NOTHING })
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, retry: { retries: 0 } })
  const consumer = kafka.consumer({ groupId: "ledger" })
  const applied = new Map<string, number>()

  await producer.connect()
  await consumer.subscribe({ topic: "payments", fromBeginning: true })
  await consumer.run({
    eachMessage: async ({ message }) => {
      const { cents, id }: Payment = JSON.parse(String(message.value))
      if (!applied.has(id)) applied.set(id, cents)
    }
  })

  const pay = async (payment: Payment) => {
    for (let attempt = 1;; attempt++) {
      try {
        await producer.send({ topic: "payments", messages: [{ key: payment.id, value: JSON.stringify(payment) }] })
        return
      } catch (error) {
        if (attempt === ATTEMPTS_MAX) throw error
      }
    }
  }

  return {
    pay,
    balance: () => [...applied.values()].reduce((sum, cents) => sum + cents, 0),
    stop: () => Promise.all([producer.disconnect(), consumer.disconnect()])
  }
}
