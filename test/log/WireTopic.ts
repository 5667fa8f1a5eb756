/** One topic's requests over one connection, with the fields that these tests do not vary filled in. */
import {
  DeleteRecords,
  Fetch,
  FETCH_BY_ID_SINCE,
  Produce,
  PRODUCE_BY_ID_SINCE
} from "../../src/schema/messages/records.ts"
import { CreateTopics } from "../../src/schema/messages/topics.ts"
import type { WireClient } from "../support/WireClient.ts"

export class WireTopic {
  readonly client: WireClient
  readonly name: string

  constructor(client: WireClient, name = "t") {
    this.client = client
    this.name = name
  }

  async create(settings: Record<string, string> = {}, numPartitions = 1) {
    const configs = Object.entries(settings).map(([name, value]) => ({ name, value }))
    const { topics } = await this.client.send(CreateTopics, { topics: [{ name: this.name, numPartitions, configs }] })
    if (topics[0].errorCode !== 0) throw new Error(String(topics[0].errorMessage))
  }

  /** One batch for each partition from 0 on, with acks=all. Yields the result for the first. */
  async produce(...batches: Array<Uint8Array>) {
    const topicData = [{ name: this.name, partitionData: batches.map((records, index) => ({ index, records })) }]
    const { responses } = await this.client.send(
      Produce,
      { acks: -1, timeoutMs: 0, topicData },
      PRODUCE_BY_ID_SINCE - 1
    )
    return responses[0].partitionResponses[0]
  }

  async fetch(fetchOffset = 0, partition = 0) {
    const topics = [{ topic: this.name, partitions: [{ partition, fetchOffset, partitionMaxBytes: 2 ** 30 }] }]
    const { responses } = await this.client.send(Fetch, { maxWaitMs: 0, minBytes: 0, topics }, FETCH_BY_ID_SINCE - 1)
    const [{ records, ...rest }] = responses[0].partitions
    return { ...rest, bytes: Buffer.concat([records].flat()) }
  }

  deleteBefore(offset: number) {
    return this.client.send(DeleteRecords, {
      topics: [{ name: this.name, partitions: [{ partitionIndex: 0, offset }] }]
    })
  }
}
