import { api } from "../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, NO_UUID, string, uuid } from "../wire/types.ts"

/** Stands for the authorised operations where the client did not ask for them. */
export const OPERATIONS_NOT_ASKED = -(2 ** 31)

export const Metadata = api({
  name: "Metadata",
  key: 3,
  versions: [0, 13],
  flexibleSince: 9,
  request: {
    topics: array({ topicId: uuid.since(10).or(NO_UUID), name: string.nullable(10) }).nullable(1),
    allowAutoTopicCreation: boolean.since(4).or(true),
    includeClusterAuthorizedOperations: boolean.since(8).until(10).or(false),
    includeTopicAuthorizedOperations: boolean.since(8).or(false)
  },
  response: {
    throttleTimeMs: int32.since(3).or(0),
    brokers: array({ nodeId: int32, host: string, port: int32, rack: string.since(1).nullable().or(null) }),
    clusterId: string.since(2).nullable().or(null),
    controllerId: int32.since(1).or(-1),
    topics: array({
      errorCode: int16.or(0),
      name: string.nullable(12),
      topicId: uuid.since(10).or(NO_UUID),
      isInternal: boolean.since(1).or(false),
      partitions: array({
        errorCode: int16.or(0),
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: int32.since(7).or(-1),
        replicaNodes: arrayOf(int32),
        isrNodes: arrayOf(int32),
        offlineReplicas: arrayOf(int32).since(5).or([])
      }).or([]),
      topicAuthorizedOperations: int32.since(8).or(OPERATIONS_NOT_ASKED)
    }),
    clusterAuthorizedOperations: int32.since(8).until(10).or(OPERATIONS_NOT_ASKED),
    errorCode: int16.since(13).or(0)
  }
})
