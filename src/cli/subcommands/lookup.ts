/** What several subcommands ask a broker: its topics, how far their partitions reach, and what a group has committed. */
import * as Effect from "effect/Effect"
import { topicNameFault } from "../../core/log/topicNames.ts"
import { byText, type Commit } from "../../core/observability/lag.ts"
import { OffsetFetch } from "../../schema/messages/groups/OffsetFetch.ts"
import { ListOffsets } from "../../schema/messages/ListOffsets.ts"
import { Metadata } from "../../schema/messages/Metadata.ts"
import type { Extent } from "../../schema/observability/views.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { call, check, type Client, type CommandError, failWith } from "./Client.ts"

const Timestamp = { Earliest: -2, Latest: -1 }

export interface KnownTopic {
  readonly name: string
  readonly isInternal: boolean
  readonly partitionCount: number
}

type Asking<A> = Effect.fn.Return<A, CommandError, Client>

export const allTopics: Effect.Effect<ReadonlyArray<KnownTopic>, CommandError, Client> = Effect.map(
  call(Metadata, 9, { topics: null }),
  ({ topics }) =>
    topics.map(({ isInternal, name, partitions }) => ({
      name: name ?? "",
      isInternal,
      partitionCount: partitions.length
    }))
      .sort((a, b) => byText(a.name, b.name))
)

export const findTopic = Effect.fnUntraced(function*(name: string, mayCreate: boolean): Asking<KnownTopic> {
  const fault = topicNameFault(name)
  if (fault !== undefined) yield* failWith(fault)
  const { topics: [topic] } = yield* call(Metadata, 9, { topics: [{ name }], allowAutoTopicCreation: mayCreate })
  if (topic.errorCode === ErrorCode.UnknownTopicOrPartition) {
    yield* failWith(`There is no topic ${name}. Create it with: effect-broker topics create ${name}`)
  }
  yield* check(`use the topic ${name}`, topic)
  return { name, isInternal: topic.isInternal, partitionCount: topic.partitions.length }
})

export const partitionsOf = ({ partitionCount }: KnownTopic): Array<number> =>
  Array.from({ length: partitionCount }, (_, partition) => partition)

export const checkPartition = (topic: KnownTopic, partition: number | undefined): Effect.Effect<void, CommandError> =>
  partition === undefined || partition < topic.partitionCount
    ? Effect.void
    : failWith(`The topic ${topic.name} has no partition ${partition}: its last is ${topic.partitionCount - 1}`)

/** By topic, then partition. A partition that cannot be served has none. */
export const extentsOf = Effect.fnUntraced(function*(
  topics: ReadonlyArray<KnownTopic>
): Asking<ReadonlyMap<string, ReadonlyArray<Extent | undefined>>> {
  const offsetsAt = Effect.fnUntraced(function*(timestamp: number) {
    const answer = yield* call(ListOffsets, 6, {
      topics: topics.map((topic) => ({
        name: topic.name,
        partitions: partitionsOf(topic).map((partitionIndex) => ({ partitionIndex, timestamp }))
      }))
    })
    return new Map(
      answer.topics.flatMap(({ name, partitions }) =>
        partitions.filter(({ errorCode }) => errorCode === ErrorCode.None)
          .map(({ offset, partitionIndex }) => [`${name}:${partitionIndex}`, offset])
      )
    )
  })
  const [starts, ends] = [yield* offsetsAt(Timestamp.Earliest), yield* offsetsAt(Timestamp.Latest)]
  const extentAt = (key: string): Extent | undefined => {
    const [startOffset, endOffset] = [starts.get(key), ends.get(key)]
    return startOffset === undefined || endOffset === undefined ? undefined : { startOffset, endOffset }
  }
  return new Map(topics.map((topic) => [topic.name, partitionsOf(topic).map((at) => extentAt(`${topic.name}:${at}`))]))
})

export const commitsOf = Effect.fnUntraced(function*(groupId: string): Asking<ReadonlyArray<Commit>> {
  const answer = yield* call(OffsetFetch, 7, { groupId, topics: null })
  yield* check(`read the offsets of ${quoted(groupId)}`, answer)
  return answer.topics.flatMap(({ name: topic, partitions }) =>
    partitions.map(({ committedOffset: offset, partitionIndex: partition }) => ({ topic, partition, offset }))
  )
})
