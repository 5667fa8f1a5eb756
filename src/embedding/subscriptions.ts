/**
 * Follows a topic for a group. The reader is no member: like a wire client that assigns itself every partition, it
 * commits as an outsider, which the coordinator allows only while the group has no members.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { hasMembers } from "../groups/state/Group.ts"
import { commitOffsets } from "../groups/state/offsets/commit.ts"
import { committedOffset, TOPIC_IDS_SINCE } from "../groups/state/offsets/stored.ts"
import type { Shard } from "../groups/state/Shard.ts"
import { subscribe } from "../runtime/changes.ts"
import type { Position } from "../schema/embedding/options.ts"
import { ErrorCode, refusal } from "../schema/wire/ErrorCode.ts"
import { BrokerError, brokerStopped, cannot } from "../services/BrokerError.ts"
import type { LocalClient, Start } from "../services/LocalClient.ts"
import { type LiveTopic, type Partition, Topics } from "../services/Topics.ts"
import { type Expand, readStep } from "./readPartition.ts"

type Client = LocalClient["Service"]

const OUTSIDER = { version: TOPIC_IDS_SINCE, clientId: "", clientHost: "", connection: {} }

const inUse = (groupId: string, by: string): BrokerError =>
  new BrokerError({ reason: "GroupInUse", message: `The group ${groupId} is in use by ${by}` })

/** Undefined if the group has members. */
const commitIn = (shard: Shard, groupId: string, topic: LiveTopic, { offset, partition }: Position) => {
  const group = shard.groups.get(groupId)
  if (group !== undefined && hasMembers(group)) return undefined
  const commit = {
    partitionIndex: partition,
    committedOffset: offset,
    committedLeaderEpoch: -1,
    committedMetadata: ""
  }
  const topics = [{ name: topic.name, topicId: topic.id, partitions: [commit] }]
  const request = { groupId, generationId: -1, memberId: "", instanceId: null, retentionTimeMs: -1, topics }
  return commitOffsets(shard, request, OUTSIDER).topics[0].partitions[0].errorCode as ErrorCode
}

export const makeSubscribe = Effect.fnUntraced(function*(inShardOf: Client["inShardOf"], expand: Expand) {
  const topics = yield* Topics
  /** By topic id and group. Each is opened when its reader has something to look at. */
  const readers = new Map<string, Latch.Latch>()
  const wakeAll = (): void => readers.forEach((news) => news.openUnsafe())
  let isStopped = false
  yield* subscribe(topics, wakeAll)
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      isStopped = true
      wakeAll()
    })
  )

  const startOffsets = Effect.fnUntraced(function*(topic: LiveTopic, groupId: string, start: Start) {
    const committed = yield* inShardOf(groupId, (shard) => {
      const group = shard.groups.get(groupId)
      if (group !== undefined && hasMembers(group) || shard.pending.hasGroup(groupId)) return undefined
      return topic.partitions.map(({ index }) => committedOffset(group, topic, index) ?? -1)
    })
    if (committed === undefined) return yield* inUse(groupId, "Kafka clients")
    return yield* Effect.forEach(
      committed,
      (offset, index) =>
        Effect.map(topic.partitions[index].ledger, ({ log: { highWatermark, startOffset }, stableOffset }) => {
          if (offset >= startOffset && offset <= highWatermark) return offset
          return start === "earliest" ? startOffset : stableOffset
        })
    ).pipe(cannot(`read ${topic.name}`))
  })

  const commit = Effect.fnUntraced(function*(topic: LiveTopic, groupId: string, next: Position) {
    const errorCode = yield* inShardOf(groupId, (shard) => commitIn(shard, groupId, topic, next))
    if (errorCode === undefined) return yield* inUse(groupId, "Kafka clients")
    if (errorCode !== ErrorCode.None) yield* cannot(`commit for the group ${groupId}`)(Effect.fail(refusal(errorCode)))
  })

  const follow: Client["subscribe"] = Effect.fnUntraced(function*(topic, groupId, start) {
    const key = `${topic.id}/${groupId}`
    const news = Latch.makeUnsafe()
    /** In the order in which they are to be read, so that a busy partition cannot starve the others. */
    const due = new Set<Partition>()
    const markDue = (partition: Partition): void => {
      due.add(partition)
      news.openUnsafe()
    }
    yield* Effect.acquireRelease(
      Effect.suspend(() =>
        readers.has(key)
          ? Effect.fail(inUse(groupId, `another Stream of ${topic.name}`))
          : Effect.succeed(readers.set(key, news))
      ),
      () =>
        Effect.sync(() => {
          readers.delete(key)
          for (const partition of topic.partitions) partition.watchers.delete(markDue)
        })
    )
    const offsets = yield* startOffsets(topic, groupId, start)
    let watched = 0

    const nextDue = Effect.gen(function*() {
      while (true) {
        if (isStopped) return yield* brokerStopped()
        news.closeUnsafe()
        for (; watched < topic.partitions.length; watched++) {
          topic.partitions[watched].watchers.add(markDue)
          due.add(topic.partitions[watched])
        }
        const [partition] = due
        if (due.delete(partition)) return partition
        yield* news.await
      }
    })

    const nextRecords = Effect.gen(function*() {
      const partition = yield* nextDue
      // A partition that was added since the start is read from its beginning.
      const { isLast, next, records } = yield* readStep(expand, partition, offsets[partition.index] ?? 0)
      offsets[partition.index] = next
      if (!isLast) due.add(partition)
      return records
    })

    return {
      records: Stream.flatMap(Stream.fromEffectRepeat(nextRecords), (records) => records),
      commit: (next) => commit(topic, groupId, next)
    }
  })
  return follow
})
