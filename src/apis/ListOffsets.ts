/** ListOffsets 1–11. There is no tiered storage, so the lookups that concern it find nothing. */
import * as Effect from "effect/Effect"
import { READ_COMMITTED } from "../schema/messages/Fetch.ts"
import { ListOffsets } from "../schema/messages/ListOffsets.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../schema/wire/Refusal.ts"
import { Cluster } from "../services/cluster/Cluster.ts"
import type { PartitionLog } from "../services/log/LogStore.ts"
import { type Partition, Topics } from "../services/log/Topics.ts"
import { parked } from "../services/network/Router.ts"
import { confirmLeadership } from "./confirmLeadership.ts"
import { endpoint } from "./Endpoint.ts"
import { readableEnd } from "./fetch/readPartitions.ts"
import { type FindByTime, makeFindByTime, type TimedOffset } from "./findByTime.ts"
import { isRefusal, partitionOf, topicByName } from "./findPartition.ts"
import { openTogether } from "./openTogether.ts"
import { mentionsBy, repeatsAmong } from "./repeats.ts"

type Request = RequestOf<typeof ListOffsets>
type Asked = Request["topics"][number]["partitions"][number]

interface Found {
  readonly offset?: number
  readonly timestamp?: number
  readonly leaderEpoch?: number
}

const Lookup = {
  Latest: -1,
  Earliest: -2,
  LargestTimestamp: -3,
  EarliestLocal: -4,
  LatestTiered: -5,
  EarliestToUpload: -6
}
const LOOKUP_SINCE: Readonly<Record<number, number>> = {
  [Lookup.Latest]: 1,
  [Lookup.Earliest]: 1,
  [Lookup.LargestTimestamp]: 7,
  [Lookup.EarliestLocal]: 8,
  [Lookup.LatestTiered]: 9,
  [Lookup.EarliestToUpload]: 11
}
const NOTHING: Found = {}
/** After this long, a slow disk gets an answer from what is committed already. */
export const COMMIT_WAIT_MS_MAX = 1000

/** `endOf` says how far the client may see. */
const lookUp = Effect.fnUntraced(
  function*(log: PartitionLog, endOf: () => number, timestamp: number, findByTime: FindByTime) {
    const ifVisible = (found: TimedOffset | undefined): Found =>
      found === undefined || found.offset >= endOf() ? NOTHING : found
    switch (timestamp) {
      case Lookup.Latest:
        return { offset: endOf() }
      case Lookup.Earliest:
      case Lookup.EarliestLocal:
        return { offset: log.startOffset }
      case Lookup.LatestTiered:
      case Lookup.EarliestToUpload:
        return NOTHING
      case Lookup.LargestTimestamp: {
        // The largest may lie in a batch that has arrived since the request did.
        const largest = yield* log.maxTimestamp
        yield* log.committed(log.endOffset)
        return largest < 0 ? NOTHING : ifVisible(yield* findByTime(log, largest))
      }
      default:
        return ifVisible(yield* findByTime(log, timestamp))
    }
  }
)

const withEpoch = ({ leader }: Partition) => (found: Found): Found =>
  found === NOTHING ? found : { ...found, leaderEpoch: leader?.epoch ?? -1 }

const unconfirmed = ({ topics }: Request) => ({
  topics: topics.map(({ name, partitions }) => ({
    name,
    partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode: ErrorCode.NotLeaderOrFollower }))
  }))
})

export const listOffsets = endpoint(
  ListOffsets,
  Effect.gen(function*() {
    const topics = yield* Topics
    const cluster = yield* Cluster
    const findByTime = yield* makeFindByTime

    const find = (
      name: string,
      asked: Asked,
      version: number,
      isCommittedOnly: boolean
    ): Effect.Effect<Found, Refusal> => {
      if (asked.timestamp < 0 && version < (LOOKUP_SINCE[asked.timestamp] ?? Infinity)) {
        return Effect.fail(refusal(ErrorCode.UnsupportedVersion))
      }
      const partition = partitionOf(topicByName(topics, name), asked.partitionIndex, asked.currentLeaderEpoch)
      if (isRefusal(partition)) return Effect.fail(partition)
      return Effect.flatMap(
        partition.ledger,
        (ledger) =>
          Effect.catch(
            lookUp(ledger.log, () => readableEnd(ledger, isCommittedOnly), asked.timestamp, findByTime),
            partition.refuse
          )
      ).pipe(Effect.map(withEpoch(partition)))
    }

    /** So that a client finds what it has just written with acks=1, as it does in Kafka. */
    const commitsOnTheirWay = (request: Request): Effect.Effect<unknown> => {
      const commits = request.topics.flatMap(({ name, partitions }) =>
        partitions.flatMap(({ partitionIndex, timestamp }) => {
          const log = topics.byName.get(name)?.partitions[partitionIndex]?.openedLog
          const isBehind = log !== undefined && log.highWatermark < log.endOffset && timestamp !== Lookup.Earliest
          return isBehind ? [Effect.ignore(log.committed(log.endOffset))] : []
        })
      )
      return commits.length === 0 ? Effect.void : Effect.timeoutOption(Effect.all(commits), COMMIT_WAIT_MS_MAX)
    }

    return (request, { version }) => {
      const repeatsByTopic = new Map(Array.from(
        mentionsBy(request.topics, ({ name }) => name),
        ([name, mentions]) => [
          name,
          repeatsAmong(mentions.flatMap(({ partitions }) => partitions.map(({ partitionIndex }) => partitionIndex)))
        ]
      ))

      const answer = (name: string, asked: Asked) => {
        const { partitionIndex } = asked
        const isRepeated = repeatsByTopic.get(name)?.(partitionIndex)
        const finding = isRepeated
          ? Effect.fail(refusal(ErrorCode.InvalidRequest))
          : find(name, asked, version, request.isolationLevel === READ_COMMITTED)
        return Effect.match(finding, {
          onFailure: ({ errorCode }) => ({ partitionIndex, errorCode }),
          onSuccess: (found) => ({ partitionIndex, ...found })
        })
      }

      const answerTopic = ({ name, partitions }: Request["topics"][number]) =>
        Effect.map(Effect.forEach(partitions, (asked) => answer(name, asked)), (found) => ({ name, partitions: found }))

      // A lookup may wait for a commit and read batches, so it holds no Handler.
      return Effect.succeed(parked(Effect.gen(function*() {
        if (!(yield* confirmLeadership(cluster))) return unconfirmed(request)
        yield* openTogether(
          request.topics.flatMap(({ name, partitions }) =>
            partitions.map(({ partitionIndex }) => partitionOf(topicByName(topics, name), partitionIndex))
          ),
          cluster.isShared
        )
        yield* commitsOnTheirWay(request)
        return { topics: yield* Effect.forEach(request.topics, answerTopic) }
      })))
    }
  })
)
