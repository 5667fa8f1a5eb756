/** Reading with `read_committed`, where it is the client that drops aborted records, by the broker's list of them. */
import * as Effect from "effect/Effect"
import { Fetch, ListOffsets } from "../../../src/schema/messages/records.ts"
import * as Header from "../../../src/schema/records/BatchHeader.ts"
import { readRecords } from "../../../src/schema/records/readRecords.ts"
import { ErrorCode } from "../../../src/schema/wire/ErrorCode.ts"
import { batchesIn } from "../../apis/requests.ts"
import { Link } from "../world/Link.ts"
import { allPartitions } from "./topics.ts"

const READ_COMMITTED = 1
const [LATEST, EARLIEST] = [-1, -2]

const isAbortMarker = (batch) => readRecords(batch).some(({ key }) => Buffer.from(key).readInt16BE(2) === 0)

const committedRecords = (batches, abortedTransactions) => {
  const ahead = abortedTransactions.toSorted((a, b) => a.firstOffset - b.firstOffset)
  const aborting = new Set()
  return batches.flatMap((batch) => {
    while (ahead[0]?.firstOffset <= Header.lastOffset(batch)) aborting.add(ahead.shift().producerId)
    if (Header.isControl(batch)) {
      if (isAbortMarker(batch)) aborting.delete(Header.producerId(batch))
      return []
    }
    return Header.isTransactional(batch) && aborting.has(Header.producerId(batch)) ? [] : readRecords(batch)
  })
}

/** One Fetch. Yields what it noted as a Read, and the partition's high watermark. */
export const read = Effect.fnUntraced(function*(link, partition, from, { bytesMax = 2 ** 20, maxWaitMs = 0 } = {}) {
  const { world } = link
  const askedAt = world.at
  const partitions = [{ partition: partition.index, fetchOffset: from, partitionMaxBytes: bytesMax }]
  const topics = [{ topic: partition.topic, topicId: partition.topicId, partitions }]
  const request = { maxWaitMs, minBytes: 1, isolationLevel: READ_COMMITTED, topics }
  const { responses: [{ partitions: [found] }] } = yield* link.ask(Fetch, request, world.dice.pick([11, 17]))
  for (const mark of ["highWatermark", "lastStableOffset", "logStartOffset"]) {
    world.note({ type: "Mark", name: `${partition.name}'s ${mark}`, offset: found[mark], askedAt })
  }

  const batches = batchesIn(found.records)
  if (!batches.every((batch) => Header.hasValidCrc(batch))) world.complain(`${partition.name} served a damaged batch`)
  const records = committedRecords(batches, found.abortedTransactions ?? [])
    .filter(({ offset }) => offset >= from)
    .map(({ headers, offset }) => [offset, Buffer.from(headers[0].value).toString()])
  const upTo = batches.length === 0 ? from : Header.lastOffset(batches.at(-1)) + 1
  world.note({ type: "Read", partition: partition.name, from, upTo, records })
  return { records, upTo, end: found.highWatermark }
})

const listOffset = (link, { index, topic }, timestamp) => {
  const topics = [{ name: topic, partitions: [{ partitionIndex: index, timestamp }] }]
  const answer = link.ask(ListOffsets, { isolationLevel: READ_COMMITTED, topics }, 7)
  return Effect.map(answer, (listed) => listed.topics[0].partitions[0].offset)
}

/** It follows every partition, and now and then goes back, to see what compaction and recovery have made of it. */
export const reader = (world, name) => {
  const { dice } = world
  const link = new Link(world, name)
  const positions = new Map()
  return Effect.gen(function*() {
    const partition = dice.pick([...allPartitions(world), ...world.topics.get("table")])
    const reached = positions.get(partition) ?? (yield* listOffset(link, partition, EARLIEST))
    if (dice.chance(0.1)) {
      const askedAt = world.at
      const offset = yield* listOffset(link, partition, LATEST)
      world.note({ type: "Mark", name: `${partition.name}'s lastStableOffset`, offset, askedAt })
    }
    const from = dice.chance(0.3) ? dice.between(0, reached) : reached
    const options = { bytesMax: dice.pick([1, 1500, 2 ** 20, 2 ** 20]), maxWaitMs: dice.pick([0, 0, 60]) }
    const { upTo } = yield* Effect.tapError(
      read(link, partition, from, options),
      ({ code }) => Effect.sync(() => code === ErrorCode.OffsetOutOfRange && positions.delete(partition))
    )
    positions.set(partition, Math.max(reached, upTo))
    return true
  })
}

export const readFinally = Effect.fnUntraced(function*(link, partition) {
  const from = yield* listOffset(link, partition, EARLIEST)
  const whole = { type: "Read", partition: partition.name, from, upTo: from, records: [] }
  while (true) {
    // The wait lets a broker that has just started finish the transactions that it found.
    const { end, records, upTo } = yield* read(link, partition, whole.upTo, { maxWaitMs: 250 })
    const isStuck = upTo === whole.upTo
    whole.records.push(...records)
    whole.upTo = upTo
    if (isStuck || upTo >= end) return link.world.note({ ...whole, finalEnd: end })
  }
})
