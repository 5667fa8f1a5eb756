/** Looks at topics. It opens only those partitions that hold something. */
import * as Effect from "effect/Effect"
import { byText, sumOf } from "../../core/observability/lag.ts"
import type { Page, PartitionView, TopicSummary, TopicView } from "../../schema/observability/views.ts"
import { LogStore, type PartitionLog } from "../../services/log/LogStore.ts"
import { type LiveTopic, type Partition, Topics } from "../../services/log/Topics.ts"

/** Topics in a list, and so values of the `topic` label. */
export const TOPICS_MAX = 1000

const NOTHING = { startOffset: 0, endOffset: 0, sizeBytes: 0 }

const viewLog = (partition: number, log: PartitionLog): PartitionView => ({
  partition,
  startOffset: log.startOffset,
  endOffset: log.highWatermark,
  sizeBytes: log.sizeBytes,
  isOffline: !log.isServing
})

const viewPartition = (store: LogStore["Service"], { index, log, openedLog, topic }: Partition) =>
  openedLog === undefined && !store.holds({ topic: topic.name, topicId: topic.id, index })
    ? Effect.succeed({ partition: index, ...NOTHING, isOffline: false })
    : Effect.match(log, {
      onSuccess: (opened) => viewLog(index, opened),
      onFailure: () => ({ partition: index, ...NOTHING, isOffline: true })
    })

export const viewPartitions = (topic: LiveTopic): Effect.Effect<ReadonlyArray<PartitionView>, never, LogStore> =>
  LogStore.use((store) => Effect.forEach(topic.partitions, (partition) => viewPartition(store, partition)))

const summarize = (topic: LiveTopic, partitions: ReadonlyArray<PartitionView>): TopicSummary => ({
  name: topic.name,
  isInternal: topic.isInternal,
  partitionCount: partitions.length,
  offlinePartitions: sumOf(partitions, ({ isOffline }) => Number(isOffline)),
  records: sumOf(partitions, ({ endOffset, startOffset }) => endOffset - startOffset),
  sizeBytes: sumOf(partitions, ({ sizeBytes }) => sizeBytes),
  recordsInTotal: sumOf(topic.partitions, ({ traffic }) => traffic.recordsInTotal),
  bytesInTotal: sumOf(topic.partitions, ({ traffic }) => traffic.bytesInTotal),
  bytesOutTotal: sumOf(topic.partitions, ({ traffic }) => traffic.bytesOutTotal)
})

export const viewTopic = (topic: LiveTopic): Effect.Effect<TopicView, never, LogStore> =>
  Effect.map(
    viewPartitions(topic),
    (partitions) => ({ ...summarize(topic, partitions), id: topic.id, overrides: topic.overrides, partitions })
  )

/** The first by name, of those whose name holds `part`. */
export const listTopics = Effect.fnUntraced(function*(
  part: string
): Effect.fn.Return<Page<TopicSummary>, never, Topics | LogStore> {
  const found = [...(yield* Topics).byName.values()].filter(({ name }) => name.includes(part))
  const items = yield* Effect.forEach(
    found.sort((a, b) => byText(a.name, b.name)).slice(0, TOPICS_MAX),
    (topic) => Effect.map(viewPartitions(topic), (partitions) => summarize(topic, partitions))
  )
  return { items, leftOut: found.length - items.length }
})
