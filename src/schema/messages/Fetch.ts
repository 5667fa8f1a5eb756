import { api } from "../wire/Api.ts"
import { array, arrayOf, int16, int32, int64, int8, NO_UUID, recordSlices, string, uuid } from "../wire/types.ts"

export const FETCH_BY_ID_SINCE = 13
/** The isolation level that hides open and aborted transactions, here and in ListOffsets. */
export const READ_COMMITTED = 1

const topic = { topic: string.until(FETCH_BY_ID_SINCE - 1).or(""), topicId: uuid.since(FETCH_BY_ID_SINCE).or(NO_UUID) }

/** The tagged fields are for replicas, and are skipped like any unknown tag. */
export const Fetch = api({
  name: "Fetch",
  key: 1,
  versions: [4, 18],
  flexibleSince: 12,
  request: {
    replicaId: int32.until(14).or(-1),
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32.or(0x7fffffff),
    isolationLevel: int8.or(0),
    sessionId: int32.since(7).or(0),
    sessionEpoch: int32.since(7).or(-1),
    topics: array({
      ...topic,
      partitions: array({
        partition: int32,
        currentLeaderEpoch: int32.since(9).or(-1),
        fetchOffset: int64,
        lastFetchedEpoch: int32.since(12).or(-1),
        logStartOffset: int64.since(5).or(-1),
        partitionMaxBytes: int32
      })
    }),
    forgottenTopicsData: array({ ...topic, partitions: arrayOf(int32) }).since(7).or([]),
    rackId: string.since(11).or("")
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.since(7).or(0),
    sessionId: int32.since(7).or(0),
    responses: array({
      ...topic,
      partitions: array({
        partitionIndex: int32,
        errorCode: int16.or(0),
        highWatermark: int64.or(-1),
        lastStableOffset: int64.or(-1),
        logStartOffset: int64.since(5).or(-1),
        abortedTransactions: array({ producerId: int64, firstOffset: int64 }).nullable().or(null),
        preferredReadReplica: int32.since(11).or(-1),
        // Empty, never null, even beside an error: librdkafka rejects a null.
        records: recordSlices.nullable().or(new Uint8Array(0))
      })
    }).or([])
  }
})
