/** Ends a transaction in the partitions that it wrote to. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Marker } from "../../schema/records/marker.ts"
import type { ErrorCode } from "../../schema/wire/ErrorCode.ts"

export interface TopicPartitions {
  readonly name: string
  readonly partitions: ReadonlyArray<number>
}

export interface TopicOutcomes {
  readonly name: string
  readonly partitions: ReadonlyArray<{ readonly partitionIndex: number; readonly errorCode: ErrorCode }>
}

/** Returns once each marker is committed or refused. */
type Write = (marker: Marker, topics: ReadonlyArray<TopicPartitions>) => Effect.Effect<ReadonlyArray<TopicOutcomes>>

export class Markers extends Context.Service<Markers, {
  /** To partitions that this broker leads. */
  readonly write: Write
  /** To any partitions, through their leaders. */
  readonly send: Write
}>()("effect-broker/Markers") {}
