/** Ends a transaction in the partitions that it wrote to, by appending a marker to each, here or at its leader. */
import * as Effect from "effect/Effect"
import { isRefusal, openTogether, partitionOf, topicByName } from "../requests/partitions.ts"
import { mentionsBy } from "../requests/repeats.ts"
import { forEachInTurns } from "../runtime/turns.ts"
import { OFFSETS_TOPIC } from "../schema/internalTopics.ts"
import { WriteTxnMarkers } from "../schema/messages/transactions.ts"
import type { Marker } from "../schema/records/marker.ts"
import { KIP_890 } from "../schema/TransactionRecord.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { Cluster, Peers } from "../services/Cluster.ts"
import { GroupCoordinator, Markers, type TopicOutcomes, type TopicPartitions } from "../services/coordinators.ts"
import { Topics } from "../services/Topics.ts"

const WRITE_TXN_MARKERS_VERSION = 2
const BROKERS_AT_ONCE_MAX = 64
/** It may be the first write to its partition. */
const MARKER_COST = 100

/** Waits for a marker that is on its way. */
type Commit = Effect.Effect<void, Refusal>
type Write = Markers["Service"]["write"]

/** Whatever a broker leaves out, or has not yet heard of, is to be tried again. */
const outcomesOf = (
  asked: ReadonlyArray<TopicPartitions>,
  answered: ReadonlyArray<
    {
      readonly name: string
      readonly partitions: ReadonlyArray<{ readonly partitionIndex: number; readonly errorCode: number }>
    }
  >
): ReadonlyArray<TopicOutcomes> => {
  const codes = new Map(
    answered.flatMap(({ name, partitions }) =>
      partitions.map((each) => [`${name}/${each.partitionIndex}`, each.errorCode as ErrorCode] as const)
    )
  )
  return asked.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map((partitionIndex) => {
      const errorCode = codes.get(`${name}/${partitionIndex}`) ?? ErrorCode.UnknownTopicOrPartition
      return {
        partitionIndex,
        errorCode: errorCode === ErrorCode.UnknownTopicOrPartition ? ErrorCode.NotLeaderOrFollower : errorCode
      }
    })
  }))
}

/** Takes a marker to each partition's leader: one request to each broker, side by side. */
const makeSend = Effect.fnUntraced(
  function*(writeHere: Write): Effect.fn.Return<Write, never, Cluster | Peers | Topics> {
    const [cluster, peers, topics] = yield* Effect.all([Cluster, Peers, Topics])
    if (!cluster.traits.leadersMove) return writeHere

    const writeAt = (nodeId: number, marker: Marker, asked: ReadonlyArray<TopicPartitions>) => {
      if (nodeId === cluster.nodeId) return writeHere(marker, asked)
      const markers = [{ ...marker, topics: asked, transactionVersion: marker.raisesEpoch ? KIP_890 : 0 }]
      return Effect.match(peers.call(nodeId, WriteTxnMarkers, WRITE_TXN_MARKERS_VERSION, { markers }), {
        onFailure: () => outcomesOf(asked, []),
        onSuccess: (answer) => outcomesOf(asked, answer.markers.flatMap((each) => each.topics))
      })
    }

    return (marker, wanted) =>
      Effect.suspend(() => {
        const places = wanted.flatMap(({ name, partitions }) => partitions.map((index) => ({ name, index })))
        // This broker gives the refusal for a partition that has no leader, or is gone.
        const byLeader = mentionsBy(
          places,
          ({ index, name }) => topics.byName.get(name)?.partitions[index]?.leader?.nodeId ?? cluster.nodeId
        )
        const writes = Array.from(
          byLeader,
          ([nodeId, led]) =>
            writeAt(
              nodeId,
              marker,
              Array.from(mentionsBy(led, ({ name }) => name), ([name, each]) => ({
                name,
                partitions: each.map(({ index }) => index)
              }))
            )
        )
        return Effect.map(Effect.all(writes, { concurrency: BROKERS_AT_ONCE_MAX }), (outcomes) => outcomes.flat())
      })
  }
)

export const makeMarkers: Effect.Effect<Markers["Service"], never, Topics | Cluster | Peers | GroupCoordinator> = Effect
  .gen(function*() {
    const [topics, groups, { traits }] = yield* Effect.all([Topics, GroupCoordinator, Cluster])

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

    /** All are appended before any is waited for, so they share a sync. */
    const write: Write = Effect.fnUntraced(function*(marker, wanted) {
      yield* openTogether(
        wanted.flatMap(({ name, partitions }) =>
          partitions.map((index) => partitionOf(topicByName(topics, name), index))
        ),
        traits.opensAtOnceMax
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
