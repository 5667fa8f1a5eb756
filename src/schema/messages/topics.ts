/** The messages that describe, create, grow and delete topics. */
import { api } from "../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int8, NO_UUID, string, struct, uuid } from "../wire/types.ts"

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

export const CreateTopics = api({
  name: "CreateTopics",
  key: 19,
  versions: [2, 7],
  flexibleSince: 5,
  request: {
    topics: array({
      name: string,
      numPartitions: int32.or(-1),
      replicationFactor: int16.or(-1),
      assignments: array({ partitionIndex: int32, brokerIds: arrayOf(int32) }).or([]),
      configs: array({ name: string, value: string.nullable() }).or([])
    }),
    timeoutMs: int32.or(60_000),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      name: string,
      topicId: uuid.since(7).or(NO_UUID),
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null),
      topicConfigErrorCode: int16.since(5).tagged(0),
      numPartitions: int32.since(5).or(-1),
      replicationFactor: int16.since(5).or(-1),
      configs: array({
        name: string,
        value: string.nullable(),
        readOnly: boolean,
        configSource: int8,
        isSensitive: boolean
      }).since(5).nullable().or([])
    })
  }
})

export const DeleteTopics = api({
  name: "DeleteTopics",
  key: 20,
  versions: [1, 6],
  flexibleSince: 4,
  request: {
    topics: array({ name: string.nullable().or(null), topicId: uuid.or(NO_UUID) }).since(6).or([]),
    topicNames: arrayOf(string).until(5).or([]),
    timeoutMs: int32.or(60_000)
  },
  response: {
    throttleTimeMs: int32.or(0),
    responses: array({
      name: string.nullable(6),
      topicId: uuid.since(6).or(NO_UUID),
      errorCode: int16.or(0),
      errorMessage: string.since(5).nullable().or(null)
    })
  }
})

/** Raises topics' partition counts. */
export const CreatePartitions = api({
  name: "CreatePartitions",
  key: 37,
  versions: [0, 3],
  flexibleSince: 2,
  request: {
    topics: array({
      name: string,
      count: int32,
      assignments: array({ brokerIds: arrayOf(int32) }).nullable().or(null)
    }),
    timeoutMs: int32.or(0),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({
      name: string,
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null)
    })
  }
})

/** The first partition of a page. */
const cursor = struct({ topicName: string, partitionIndex: int32 }).nullable().or(null)

/** Describes topics a page of partitions at a time. */
export const DescribeTopicPartitions = api({
  name: "DescribeTopicPartitions",
  key: 75,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    topics: array({ name: string }),
    responsePartitionLimit: int32.or(2000),
    cursor
  },
  response: {
    throttleTimeMs: int32.or(0),
    topics: array({
      errorCode: int16.or(0),
      name: string.nullable(),
      topicId: uuid,
      isInternal: boolean,
      partitions: array({
        errorCode: int16.or(0),
        partitionIndex: int32,
        leaderId: int32,
        leaderEpoch: int32,
        replicaNodes: arrayOf(int32),
        isrNodes: arrayOf(int32),
        eligibleLeaderReplicas: arrayOf(int32).nullable().or([]),
        lastKnownElr: arrayOf(int32).nullable().or([]),
        offlineReplicas: arrayOf(int32).or([])
      }),
      topicAuthorizedOperations: int32
    }),
    nextCursor: cursor
  }
})

/** Lists the partitions that are moving between brokers. */
export const ListPartitionReassignments = api({
  name: "ListPartitionReassignments",
  key: 46,
  versions: [0, 0],
  flexibleSince: 0,
  request: {
    timeoutMs: int32.or(0),
    topics: array({ name: string, partitionIndexes: arrayOf(int32) }).nullable()
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    topics: array({
      name: string,
      partitions: array({
        partitionIndex: int32,
        replicas: arrayOf(int32),
        addingReplicas: arrayOf(int32),
        removingReplicas: arrayOf(int32)
      })
    })
  }
})
