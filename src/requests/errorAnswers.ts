/** How each API says "no" to a whole request. The protocol has no common way: each response has its own place for it. */
import { AlterConfigs, DescribeConfigs, DescribeLogDirs, IncrementalAlterConfigs } from "../schema/messages/cluster.ts"
import {
  ConsumerGroupDescribe,
  DeleteGroups,
  DescribeGroups,
  FindCoordinator,
  OffsetCommit,
  OffsetDelete,
  OffsetFetch
} from "../schema/messages/groups.ts"
import {
  DeleteRecords,
  DescribeProducers,
  Fetch,
  ListOffsets,
  OffsetForLeaderEpoch,
  Produce
} from "../schema/messages/records.ts"
import {
  AlterClientQuotas,
  AlterUserScramCredentials,
  CreateAcls,
  DeleteAcls,
  DescribeUserScramCredentials
} from "../schema/messages/security.ts"
import {
  CreatePartitions,
  CreateTopics,
  DeleteTopics,
  DescribeTopicPartitions,
  OPERATIONS_NOT_ASKED
} from "../schema/messages/topics.ts"
import {
  AddPartitionsToTxn,
  DescribeTransactions,
  TxnOffsetCommit,
  WriteTxnMarkers
} from "../schema/messages/transactions.ts"
import type { Api, RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"

type Answer = (request: never, errorCode: number) => object

const answer = <A extends Api>(api: A, make: (request: RequestOf<A>, errorCode: number) => ResponseOf<A>) =>
  [api.key, make as Answer] as const

/** Echoes what a request listed, beside the error. Fields that the response lacks are not encoded. */
const each = <A, const B>(listed: ReadonlyArray<A>, fields: B): Array<A & B> =>
  listed.map((item) => ({ ...item, ...fields }))

const eachPartition = <P, T extends { readonly partitions: ReadonlyArray<P> }, const B>(
  topics: ReadonlyArray<T & { readonly partitions: ReadonlyArray<P> }>,
  fields: B
) => topics.map((topic) => ({ ...topic as Omit<T, "partitions">, partitions: each(topic.partitions, fields) }))

const eachIndex = <T extends { readonly partitionIndexes: ReadonlyArray<number> }, const B>(
  topics: ReadonlyArray<T> | null,
  fields: B
) =>
  (topics ?? []).map((topic) => ({
    ...topic,
    partitions: topic.partitionIndexes.map((partitionIndex) => ({ partitionIndex, ...fields }))
  }))

const eachNumbered = (
  topics: ReadonlyArray<{ readonly name: string; readonly partitions: ReadonlyArray<number> }>,
  errorCode: number
) => eachIndex(topics.map(({ name, partitions }) => ({ name, partitionIndexes: partitions })), { errorCode })

const eachGroup = (groupIds: ReadonlyArray<string>, errorCode: number) =>
  groupIds.map((groupId) => ({ groupId, errorCode }))

const answers: ReadonlyMap<number, Answer> = new Map([
  answer(Produce, ({ topicData }, errorCode) => ({
    responses: topicData.map(({ name, partitionData, topicId }) => ({
      name,
      topicId,
      partitionResponses: partitionData.map(({ index }) => ({ index, errorCode }))
    }))
  })),
  answer(Fetch, ({ topics }, errorCode) => ({
    // An incremental request may list no partition to carry the error.
    errorCode: topics.length === 0 ? errorCode : 0,
    responses: topics.map((topic) => ({
      ...topic,
      partitions: topic.partitions.map(({ partition }) => ({ partitionIndex: partition, errorCode }))
    }))
  })),
  answer(ListOffsets, ({ topics }, errorCode) => ({ topics: eachPartition(topics, { errorCode, timestamp: -1 }) })),
  answer(OffsetCommit, ({ topics }, errorCode) => ({ topics: eachPartition(topics, { errorCode }) })),
  answer(OffsetFetch, ({ groups, topics }, errorCode) => ({
    errorCode,
    topics: eachIndex(topics, { errorCode, committedOffset: -1, metadata: "" }),
    groups: groups.map(({ groupId }) => ({ groupId, errorCode, topics: [] }))
  })),
  answer(FindCoordinator, ({ coordinatorKeys }, errorCode) => ({
    errorCode,
    coordinators: coordinatorKeys.map((key) => ({ key, errorCode, nodeId: -1, host: "", port: -1 }))
  })),
  answer(OffsetForLeaderEpoch, ({ topics }, errorCode) => ({
    topics: eachPartition(topics, { errorCode, leaderEpoch: -1 })
  })),
  answer(CreateTopics, ({ topics }, errorCode) => ({ topics: topics.map(({ name }) => ({ name, errorCode })) })),
  answer(DeleteTopics, ({ topicNames, topics }, errorCode) => ({
    responses: each([...topics, ...topicNames.map((name) => ({ name }))], { errorCode })
  })),
  answer(CreatePartitions, ({ topics }, errorCode) => ({ results: each(topics, { errorCode }) })),
  answer(DeleteRecords, ({ topics }, errorCode) => ({
    topics: eachPartition(topics, { errorCode, lowWatermark: -1 })
  })),
  answer(DescribeProducers, ({ topics }, errorCode) => ({
    topics: eachIndex(topics, { errorCode, activeProducers: [] })
  })),
  answer(DescribeTopicPartitions, ({ topics }, errorCode) => ({
    topics: each(topics, {
      errorCode,
      topicId: NO_UUID,
      isInternal: false,
      partitions: [],
      topicAuthorizedOperations: OPERATIONS_NOT_ASKED
    })
  })),
  answer(DescribeLogDirs, (_, errorCode) => ({ errorCode, results: [{ errorCode, logDir: "", topics: [] }] })),
  answer(DescribeConfigs, ({ resources }, errorCode) => ({ results: each(resources, { errorCode, configs: [] }) })),
  answer(AlterConfigs, ({ resources }, errorCode) => ({ responses: each(resources, { errorCode }) })),
  answer(IncrementalAlterConfigs, ({ resources }, errorCode) => ({ responses: each(resources, { errorCode }) })),
  answer(DescribeGroups, ({ groupIds }, errorCode) => ({ groups: eachGroup(groupIds, errorCode) })),
  answer(ConsumerGroupDescribe, ({ groupIds }, errorCode) => ({ groups: eachGroup(groupIds, errorCode) })),
  answer(DeleteGroups, ({ groupIds }, errorCode) => ({ results: eachGroup(groupIds, errorCode) })),
  answer(OffsetDelete, ({ topics }, errorCode) =>
    errorCode === ErrorCode.TopicAuthorizationFailed
      ? { errorCode: ErrorCode.None, topics: eachPartition(topics, { errorCode }) }
      : { errorCode }),
  answer(AddPartitionsToTxn, ({ topics }, errorCode) => ({ errorCode, topics: eachNumbered(topics, errorCode) })),
  answer(TxnOffsetCommit, ({ topics }, errorCode) => ({ topics: eachPartition(topics, { errorCode }) })),
  answer(WriteTxnMarkers, ({ markers }, errorCode) => ({
    markers: markers.map(({ producerId, topics }) => ({ producerId, topics: eachNumbered(topics, errorCode) }))
  })),
  answer(DescribeTransactions, ({ transactionalIds }, errorCode) => ({
    transactions: transactionalIds.map((transactionalId) => ({ transactionalId, errorCode }))
  })),
  answer(DescribeUserScramCredentials, ({ users }, errorCode) => ({
    errorCode,
    results: (users ?? []).map(({ name }) => ({ user: name, errorCode }))
  })),
  answer(AlterUserScramCredentials, ({ deletions, upsertions }, errorCode) => ({
    results: Array.from(new Set([...deletions, ...upsertions].map(({ name }) => name)), (user) => ({ user, errorCode }))
  })),
  answer(CreateAcls, ({ creations }, errorCode) => ({ results: creations.map(() => ({ errorCode })) })),
  answer(DeleteAcls, ({ filters }, errorCode) => ({ results: filters.map(() => ({ errorCode })) })),
  answer(AlterClientQuotas, ({ entries }, errorCode) => ({ entries: each(entries, { errorCode }) }))
])

/** The other APIs have one error code at the top, and their other fields take their defaults. */
export const errorAnswer = (apiKey: number, request: unknown, errorCode: number): object =>
  answers.get(apiKey)?.(request as never, errorCode) ?? { errorCode }

/** One response, from that to the part of a request that was served and that to the part that was refused. */
export const joined = <Body extends object>(served: Body, refused: object): Body => {
  const lists = Object.entries(refused).filter((entry): entry is [string, Array<unknown>] => Array.isArray(entry[1]))
  const own = served as Readonly<Record<string, ReadonlyArray<unknown> | undefined>>
  return { ...served, ...Object.fromEntries(lists.map(([name, list]) => [name, [...own[name] ?? [], ...list]])) }
}
