/** A steady trickle of numbered records to every partition of a topic, which carries on across a restart. */
import { Partitioners } from "kafkajs"
import { setTimeout as sleep } from "node:timers/promises"
import { connect } from "./admin.ts"

const PAUSE_MS = 100
const ROUNDS_MAX = 6000

export const startLoad = async (bootstrap: string, topic: string, partitions: number) => {
  const producer = connect(bootstrap).producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  const acknowledged: Array<string> = []
  let isStopping = false
  const send = async () => {
    for (let round = 0; round < ROUNDS_MAX && !isStopping; round++) {
      const messages = Array.from({ length: partitions }, (_, partition) => ({
        partition,
        key: `${round}/${partition}`,
        value: `${Date.now()}`,
        headers: { origin: "interop" }
      }))
      // A send that fails while the broker is down promises nothing.
      await producer.send({ topic, acks: -1, messages }).then(
        // Nor does one that KafkaJS leaves out: it skips a partition that has moved to a broker which had answered.
        (results) => acknowledged.push(...results.map(({ partition }) => messages[partition].key)),
        () => {}
      )
      await sleep(PAUSE_MS)
    }
    await producer.disconnect()
  }
  const sending = send()
  /** Yields the keys of the records that were acknowledged. Each one's value is the time at which it was sent. */
  const stop = async () => {
    isStopping = true
    await sending
    return acknowledged
  }
  return { stop }
}
