/** Writes to a partition of each broker with almost no back-off, so that a pause in its writes is the cluster's own. */
import { setTimeout as sleep } from "node:timers/promises"
import { createTopics } from "../../interop/support/admin.ts"
import { eventually } from "../../interop/support/process.ts"
import { Produce, PRODUCE_BY_ID_SINCE } from "../../src/schema/messages/records.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { batchOf } from "../../test/log/support.ts"
import { WireClient } from "../../test/support/WireClient.ts"
import type { Node } from "../support/brokers.ts"

const TOPIC = "probe"
const PAUSE_MS = 25
/** A partition that has been silent for this long has its leader looked up. */
const SUSPECT_MS = 100

/** Yields undefined if the connection fails, and opens another next time. */
const lineTo = ({ port }: Node) => {
  let opening: Promise<WireClient> | undefined
  const close = () => {
    void opening?.then((client) => client.close(), () => {})
    opening = undefined
  }
  const send = (...request) =>
    (opening ??= WireClient.open(port)).then((client) => client.send(...request)).catch(close)
  return { send, close }
}

export const startProbe = async (nodes: ReadonlyArray<Node>) => {
  await createTopics(nodes[0].bootstrap, [TOPIC], nodes.length)
  const partitions = nodes.map((_, index) => ({ index, leader: { leaderId: -1, leaderEpoch: -1 }, acks: [] }))
  const lines = []
  const open = (node: Node) => lines[lines.push(lineTo(node)) - 1]
  let isStopping = false

  /** Each broker is asked apart from the others, since a frozen one never answers. */
  const lookUp = async (line) => {
    for (; !isStopping; await sleep(PAUSE_MS)) {
      if (partitions.every(({ acks }) => acks.at(-1)?.atMs > performance.now() - SUSPECT_MS)) continue
      const answer = await line.send(Metadata, { topics: [{ name: TOPIC }], allowAutoTopicCreation: false })
      for (const told of answer?.topics[0].partitions ?? []) {
        const partition = partitions[told.partitionIndex]
        if (told.leaderEpoch > partition.leader.leaderEpoch) partition.leader = told
      }
    }
  }

  const write = async (partition, node: Node, line) => {
    const topicData = [{ name: TOPIC, partitionData: [{ index: partition.index, records: batchOf(["probe"]) }] }]
    for (; !isStopping; await sleep(PAUSE_MS)) {
      if (partition.leader.leaderId !== node.id) continue
      const sentAtMs = performance.now()
      const answer = await line.send(Produce, { acks: -1, timeoutMs: 0, topicData }, PRODUCE_BY_ID_SINCE - 1)
      const { baseOffset, errorCode } = answer?.responses[0].partitionResponses[0] ?? {}
      if (errorCode === 0) partition.acks.push({ sentAtMs, atMs: performance.now(), baseOffset })
    }
  }

  const loops = nodes.flatMap((
    node
  ) => [lookUp(open(node)), ...partitions.map((each) => write(each, node, open(node)))])
  return {
    /** Waits until every partition has taken a write sent from now on. Yields the longest silence of any since `fromMs`. */
    longestPause: async (fromMs: number) => {
      const nowMs = performance.now()
      await eventually("writes to resume", () => partitions.every(({ acks }) => acks.at(-1)?.sentAtMs > nowMs))
      const pauses = partitions.flatMap(({ acks }) =>
        acks.filter(({ atMs }) => atMs > fromMs).map(({ atMs }, at, later) => atMs - (later[at - 1]?.atMs ?? fromMs))
      )
      return Math.round(Math.max(...pauses))
    },
    /** Offsets that were acknowledged for two writes, as they would be if two brokers both led. */
    offsetsGivenTwice: () =>
      partitions.flatMap(({ acks }) =>
        acks.map(({ baseOffset }) => baseOffset).sort((a, b) => a - b).filter((each, at, all) => each === all[at - 1])
      ),
    stop: () => {
      isStopping = true
      for (const line of lines) line.close()
      return Promise.all(loops)
    }
  }
}
