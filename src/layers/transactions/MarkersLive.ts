/** Writes markers to this broker's partitions. All are appended before any is waited for, so they share a sync. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { isRefusal, partitionOf, topicByName } from "../../apis/findPartition.ts"
import { openTogether } from "../../apis/openTogether.ts"
import { forEachInTurns } from "../../fibers/turns.ts"
import { OFFSETS_TOPIC } from "../../schema/groups/offsetsTopic.ts"
import type { Marker } from "../../schema/records/marker.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import type { Peers } from "../../services/cluster/Peers.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { Topics } from "../../services/log/Topics.ts"
import { Markers, type TopicOutcomes } from "../../services/transactions/Markers.ts"
import { makeSend } from "./sendMarkers.ts"

/** Waits for a marker that is on its way. */
type Commit = Effect.Effect<void, Refusal>

/** It may be the first write to its partition. */
const MARKER_COST = 100

const make = Effect.gen(function*() {
  const [topics, groups, { isShared }] = yield* Effect.all([Topics, GroupCoordinator, Cluster])

  const append = Effect.fnUntraced(function*(marker: Marker, name: string, index: number): Effect.fn.Return<Commit> {
    const partition = partitionOf(topicByName(topics, name), index)
    if (isRefusal(partition)) return Effect.fail(partition)
    if (name === OFFSETS_TOPIC) {
      return Effect.matchEffect((yield* groups.endOffsets(index, marker)).answer, {
        // The sender knows only a partition's errors, and this one has it try again.
        onFailure: () => Effect.fail(refusal(ErrorCode.NotLeaderOrFollower)),
        onSuccess: (refused) => refused === undefined ? Effect.void : Effect.fail(refused)
      })
    }
    if (partition.topic.isInternal) return Effect.fail(refusal(ErrorCode.InvalidTopic))
    return yield* Effect.match(partition.appendMarker(marker), {
      onFailure: Effect.fail,
      onSuccess: (appended) => partition.committed(appended)
    })
  })

  const write: Markers["Service"]["write"] = Effect.fnUntraced(function*(marker, wanted) {
    yield* openTogether(
      wanted.flatMap(({ name, partitions }) =>
        partitions.map((index) => partitionOf(topicByName(topics, name), index))
      ),
      isShared
    )
    const commits = yield* Effect.forEach(
      wanted,
      ({ name, partitions }) => forEachInTurns(partitions, (index) => append(marker, name, index), MARKER_COST)
    )
    const outcomes: Array<TopicOutcomes> = []
    for (const [at, { name, partitions }] of wanted.entries()) {
      const errorCodes = yield* Effect.forEach(
        commits[at],
        Effect.match({ onFailure: ({ errorCode }) => errorCode, onSuccess: () => ErrorCode.None })
      )
      outcomes.push({
        name,
        partitions: partitions.map((partitionIndex, each) => ({ partitionIndex, errorCode: errorCodes[each] }))
      })
    }
    return outcomes
  })

  return Markers.of({ write, send: yield* makeSend(write) })
})

export const MarkersLive: Layer.Layer<Markers, never, Topics | Cluster | Peers | GroupCoordinator> = Layer.effect(
  Markers,
  make
)
