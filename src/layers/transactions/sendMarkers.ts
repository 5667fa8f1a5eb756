/** Takes a marker to each partition's leader: one request to each broker, side by side. */
import * as Effect from "effect/Effect"
import { mentionsBy } from "../../apis/repeats.ts"
import { WriteTxnMarkers } from "../../schema/messages/transactions/WriteTxnMarkers.ts"
import type { Marker } from "../../schema/records/marker.ts"
import { KIP_890 } from "../../schema/transactions/TransactionRecord.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import { Peers } from "../../services/cluster/Peers.ts"
import { Topics } from "../../services/log/Topics.ts"
import type { Markers, TopicOutcomes, TopicPartitions } from "../../services/transactions/Markers.ts"

const VERSION = 2
const BROKERS_AT_ONCE_MAX = 64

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

export const makeSend = Effect.fnUntraced(
  function*(writeHere: Write): Effect.fn.Return<Write, never, Cluster | Peers | Topics> {
    const [cluster, peers, topics] = yield* Effect.all([Cluster, Peers, Topics])
    if (!cluster.isShared) return writeHere

    const writeAt = (nodeId: number, marker: Marker, asked: ReadonlyArray<TopicPartitions>) => {
      if (nodeId === cluster.nodeId) return writeHere(marker, asked)
      const markers = [{ ...marker, topics: asked, transactionVersion: marker.raisesEpoch ? KIP_890 : 0 }]
      return Effect.match(peers.call(nodeId, WriteTxnMarkers, VERSION, { markers }), {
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
