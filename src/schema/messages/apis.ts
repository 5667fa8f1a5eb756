/** Every API that the broker serves. */
import type { Api } from "../wire/Api.ts"
import {
  AlterConfigs,
  ApiVersions,
  DescribeCluster,
  DescribeConfigs,
  DescribeLogDirs,
  IncrementalAlterConfigs,
  ListConfigResources
} from "./cluster.ts"
import {
  ConsumerGroupDescribe,
  ConsumerGroupHeartbeat,
  DeleteGroups,
  DescribeGroups,
  FindCoordinator,
  Heartbeat,
  JoinGroup,
  LeaveGroup,
  ListGroups,
  OffsetCommit,
  OffsetDelete,
  OffsetFetch,
  SyncGroup
} from "./groups.ts"
import { DeleteRecords, DescribeProducers, Fetch, ListOffsets, OffsetForLeaderEpoch, Produce } from "./records.ts"
import {
  AlterClientQuotas,
  AlterUserScramCredentials,
  CreateAcls,
  DeleteAcls,
  DescribeAcls,
  DescribeClientQuotas,
  DescribeUserScramCredentials,
  SaslAuthenticate,
  SaslHandshake
} from "./security.ts"
import {
  CreatePartitions,
  CreateTopics,
  DeleteTopics,
  DescribeTopicPartitions,
  ListPartitionReassignments,
  Metadata
} from "./topics.ts"
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  DescribeTransactions,
  EndTxn,
  InitProducerId,
  ListTransactions,
  TxnOffsetCommit,
  WriteTxnMarkers
} from "./transactions.ts"

// The APIs of ACLs and quotas.

export const accessApis: ReadonlyArray<Api> = [
  DescribeAcls,
  CreateAcls,
  DeleteAcls,
  DescribeClientQuotas,
  AlterClientQuotas
]

// The APIs with which tools look after topics and settings.

export const adminApis: ReadonlyArray<Api> = [
  AlterConfigs,
  CreatePartitions,
  DeleteRecords,
  DescribeConfigs,
  DescribeLogDirs,
  DescribeProducers,
  DescribeTopicPartitions,
  IncrementalAlterConfigs,
  ListConfigResources,
  ListPartitionReassignments
]

// The APIs of SASL and its credentials.

export const authenticationApis: ReadonlyArray<Api> = [
  AlterUserScramCredentials,
  DescribeUserScramCredentials,
  SaslAuthenticate,
  SaslHandshake
]

// The APIs of the group coordinator.

export const groupApis: ReadonlyArray<Api> = [
  OffsetCommit,
  OffsetFetch,
  FindCoordinator,
  JoinGroup,
  Heartbeat,
  LeaveGroup,
  SyncGroup,
  DescribeGroups,
  ListGroups,
  DeleteGroups,
  OffsetDelete,
  ConsumerGroupHeartbeat,
  ConsumerGroupDescribe
]

// The APIs of transactions.

export const transactionApis: ReadonlyArray<Api> = [
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  DescribeTransactions,
  EndTxn,
  ListTransactions,
  TxnOffsetCommit,
  WriteTxnMarkers
]

export const apis: ReadonlyArray<Api> = [
  ApiVersions,
  CreateTopics,
  DeleteTopics,
  DescribeCluster,
  Fetch,
  InitProducerId,
  ListOffsets,
  Metadata,
  OffsetForLeaderEpoch,
  Produce,
  ...groupApis,
  ...transactionApis,
  ...adminApis,
  ...authenticationApis,
  ...accessApis
].toSorted((a, b) => a.key - b.key)
