/** Writes one decided transaction's markers. It never gives up: if its shard is dropped, the next load starts it again. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { errorName } from "../../schema/observability/errorName.ts"
import type { Marker } from "../../schema/records/marker.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { Markers, TopicPartitions } from "../../services/transactions/Markers.ts"

const FIRST_PAUSE_MS = 50
const PAUSE_MS_MAX = 1000
/** After about ten seconds. Sooner is a leader that moves. */
const WARN_AT_ATTEMPT = 15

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
  topics: ReadonlyArray<TopicPartitions>,
  warn: (obstacle: string) => Effect.Effect<void>
): Effect.Effect<unknown> =>
  Effect.suspend(() => {
    let left = topics
    let attempts = 0
    const attempt = Effect.gen(function*() {
      const failed = (yield* markers.send(marker, left))
        .map(({ name, partitions }) => ({
          name,
          partitions: partitions.filter(({ errorCode }) => !SETTLED.has(errorCode))
        }))
        .filter(({ partitions }) => partitions.length > 0)
      left = failed.map(({ name, partitions }) => ({ name, partitions: partitions.map((each) => each.partitionIndex) }))
      if (failed.length === 0 || ++attempts !== WARN_AT_ATTEMPT) return
      const [{ name, partitions: [{ errorCode, partitionIndex }] }] = failed
      yield* warn(`${name}-${partitionIndex} answers its marker with ${errorName(errorCode)}`)
    })
    return Effect.repeat(attempt, { schedule: patiently, while: () => left.length > 0 })
  })
