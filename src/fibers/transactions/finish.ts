/** Sees one decided transaction through. It never gives up: if its shard is dropped, the next load starts it again. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Marker } from "../../schema/records/marker.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { Markers, TopicPartitions } from "../../services/transactions/Markers.ts"

const FIRST_PAUSE_MS = 50
const PAUSE_MS_MAX = 2000

export const patiently = Schedule.min([Schedule.exponential(FIRST_PAUSE_MS), Schedule.spaced(PAUSE_MS_MAX)])

/** After these no marker is needed: the topic is gone or takes none, or the producer has moved on there. */
const SETTLED: ReadonlySet<ErrorCode> = new Set([
  ErrorCode.None,
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.InvalidTopic,
  ErrorCode.InvalidProducerEpoch
])

export const writeMarkers = (
  markers: Markers["Service"],
  marker: Marker,
  topics: ReadonlyArray<TopicPartitions>
): Effect.Effect<unknown> =>
  Effect.suspend(() => {
    let left = topics
    const attempt = Effect.map(Effect.suspend(() => markers.write(marker, left)), (outcomes) => {
      left = outcomes.map(({ name, partitions }) => ({
        name,
        partitions: partitions.flatMap(({ errorCode, partitionIndex }) =>
          SETTLED.has(errorCode) ? [] : [partitionIndex]
        )
      })).filter(({ partitions }) => partitions.length > 0)
    })
    return Effect.repeat(attempt, { schedule: patiently, while: () => left.length > 0 })
  })
