/**
 * How the program that hosts a broker reads a topic, in its own thread: once through, or for a group, from its
 * committed offsets on. It sees what `read_committed` would, and holds one step of batches at a time.
 */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { hasMembers } from "../groups/state/Group.ts"
import { commitOffsets } from "../groups/state/offsets/commit.ts"
import { committedOffset, TOPIC_IDS_SINCE } from "../groups/state/offsets/stored.ts"
import type { Shard } from "../groups/state/Shard.ts"
import { readJudged } from "../log/aborts.ts"
import { subscribe } from "../runtime/changes.ts"
import type { Position } from "../schema/embedding/options.ts"
import * as BatchHeader from "../schema/records/BatchHeader.ts"
import { eachRecord } from "../schema/records/readRecords.ts"
import { ErrorCode, refusal } from "../schema/wire/ErrorCode.ts"
import { BrokerError, brokerStopped, cannot } from "../services/BrokerError.ts"
import type { ConsumerRecord, LocalClient, Start } from "../services/LocalClient.ts"
import { type LiveTopic, type Partition, Topics } from "../services/Topics.ts"

const STEP_BYTES = 256 * 1024
const DELETED = refusal(ErrorCode.UnknownTopicOrPartition, "The topic was deleted")

const OUTSIDER = { version: TOPIC_IDS_SINCE, clientId: "", clientHost: "", connection: {} }

/** Yields the batch without its compression. */
export type Expand = (batch: Uint8Array) => Effect.Effect<Uint8Array, BrokerError>

interface Step {
  readonly records: Stream.Stream<ConsumerRecord, BrokerError>
  /** Where the next step begins. */
  readonly next: number
  readonly isLast: boolean
}

/** Records that retention has removed meanwhile are passed over. */
const readStep = (
  expand: Expand,
  partition: Partition,
  wanted: number
): Effect.Effect<Step, BrokerError> =>
  Effect.gen(function*() {
    if (partition.topic.isDeleted) return yield* Effect.fail(DELETED)
    const ledger = yield* partition.ledger
    const { log } = ledger
    const [from, upTo] = [Math.max(wanted, log.startOffset), ledger.stableOffset]
    const read = from < upTo || !log.isServing
      ? yield* Effect.catch(readJudged(ledger, from, STEP_BYTES), partition.refuse)
      : []
    const stable = read.filter(({ batch }) => BatchHeader.baseOffset(batch) < upTo)
    const next = stable.length === 0 ? Math.max(from, upTo) : BatchHeader.lastOffset(stable.at(-1)!.batch) + 1
    const batches = stable.flatMap(({ batch, fate }) => fate === "Committed" ? [batch] : [])
    const recordsOf = (batch: Uint8Array): Iterable<ConsumerRecord> =>
      Iterable.map(
        Iterable.filter(eachRecord(batch), ({ offset }) => offset >= from),
        (record) => ({ ...record, partition: partition.index })
      )
    const records = Stream.fromIterable(batches).pipe(
      Stream.mapEffect(expand),
      Stream.flatMap((batch) => Stream.fromIterable(recordsOf(batch)))
    )
    return { records, next, isLast: next >= upTo }
  }).pipe(cannot(`read ${partition.topic.name}-${partition.index}`))

/** What the partition holds now. */
export const scanPartition = (expand: Expand, partition: Partition): Stream.Stream<ConsumerRecord, BrokerError> =>
  Stream.unfold(0, (from) =>
    from === Infinity
      ? Effect.undefined
      : Effect.map(
        readStep(expand, partition, from),
        ({ isLast, next, records }) => [records, isLast ? Infinity : next] as const
      )).pipe(Stream.flatMap((records) => records))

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

/**
 * Follows a topic for a group. The reader is no member: like a wire client that assigns itself every partition, it
 * commits as an outsider, which the coordinator allows only while the group has no members.
 */
export const makeSubscribe = Effect.fnUntraced(
  function*(inShardOf: LocalClient["Service"]["inShardOf"], expand: Expand) {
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
      if (errorCode !== ErrorCode.None) {
        yield* cannot(`commit for the group ${groupId}`)(Effect.fail(refusal(errorCode)))
      }
    })

    const follow: LocalClient["Service"]["subscribe"] = Effect.fnUntraced(function*(topic, groupId, start) {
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
  }
)
