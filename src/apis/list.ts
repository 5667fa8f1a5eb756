/** How each API in `schema/messages/apis.ts` is answered. */
import type { Endpoint } from "../requests/Call.ts"
import type { Cluster } from "../services/Cluster.ts"
import type { GroupCoordinator, TransactionCoordinator } from "../services/coordinators.ts"
import type { Settings } from "../services/Settings.ts"
import type { Topics } from "../services/Topics.ts"
import { addOffsetsToTxn } from "./AddOffsetsToTxn.ts"
import { addPartitionsToTxn } from "./AddPartitionsToTxn.ts"
import { alterClientQuotas } from "./AlterClientQuotas.ts"
import { alterConfigs } from "./AlterConfigs.ts"
import { alterUserScramCredentials } from "./AlterUserScramCredentials.ts"
import { apiVersions } from "./ApiVersions.ts"
import { consumerGroupDescribeEndpoint } from "./ConsumerGroupDescribe.ts"
import { consumerGroupHeartbeatEndpoint } from "./ConsumerGroupHeartbeat.ts"
import { createAcls } from "./CreateAcls.ts"
import { createPartitions } from "./CreatePartitions.ts"
import { createTopics } from "./CreateTopics.ts"
import { deleteAcls } from "./DeleteAcls.ts"
import { deleteGroupsEndpoint } from "./DeleteGroups.ts"
import { deleteRecords } from "./DeleteRecords.ts"
import { deleteTopics } from "./DeleteTopics.ts"
import { describeAcls } from "./DescribeAcls.ts"
import { describeClientQuotas } from "./DescribeClientQuotas.ts"
import { describeCluster } from "./DescribeCluster.ts"
import { describeConfigs } from "./DescribeConfigs.ts"
import { describeGroupsEndpoint } from "./DescribeGroups.ts"
import { describeLogDirs } from "./DescribeLogDirs.ts"
import { describeProducers } from "./DescribeProducers.ts"
import { describeTopicPartitions } from "./DescribeTopicPartitions.ts"
import { describeTransactions } from "./DescribeTransactions.ts"
import { describeUserScramCredentials } from "./DescribeUserScramCredentials.ts"
import { endTxn } from "./EndTxn.ts"
import { fetch } from "./Fetch.ts"
import { findCoordinatorEndpoint } from "./FindCoordinator.ts"
import { heartbeatEndpoint } from "./Heartbeat.ts"
import { incrementalAlterConfigs } from "./IncrementalAlterConfigs.ts"
import { initProducerId } from "./InitProducerId.ts"
import { joinGroupEndpoint } from "./JoinGroup.ts"
import { saslAuthenticate, saslHandshake } from "./lateSasl.ts"
import { leaveGroupEndpoint } from "./LeaveGroup.ts"
import { listConfigResources } from "./ListConfigResources.ts"
import { listGroupsEndpoint } from "./ListGroups.ts"
import { listOffsets } from "./ListOffsets.ts"
import { listPartitionReassignments } from "./ListPartitionReassignments.ts"
import { listTransactions } from "./ListTransactions.ts"
import { metadata } from "./Metadata.ts"
import { offsetCommitEndpoint } from "./OffsetCommit.ts"
import { offsetDeleteEndpoint } from "./OffsetDelete.ts"
import { offsetFetchEndpoint } from "./OffsetFetch.ts"
import { offsetForLeaderEpoch } from "./OffsetForLeaderEpoch.ts"
import { produce } from "./Produce.ts"
import { syncGroupEndpoint } from "./SyncGroup.ts"
import { txnOffsetCommit } from "./TxnOffsetCommit.ts"
import { writeTxnMarkers } from "./WriteTxnMarkers.ts"

// How each API in `schema/messages/access/apis.ts` is answered.

export const accessEndpoints = [describeAcls, createAcls, deleteAcls, describeClientQuotas, alterClientQuotas]

// Serves every API in `adminApis`.

export const adminEndpoints: ReadonlyArray<Endpoint<Settings | Topics>> = [
  alterConfigs,
  createPartitions,
  deleteRecords,
  describeConfigs,
  describeLogDirs,
  describeProducers,
  describeTopicPartitions,
  incrementalAlterConfigs,
  listConfigResources,
  listPartitionReassignments
]

// How each API in `schema/messages/authentication/apis.ts` is answered.

export const authenticationEndpoints = [
  alterUserScramCredentials,
  describeUserScramCredentials,
  saslAuthenticate,
  saslHandshake
]

// The endpoints of the group coordinator.

export const groupEndpoints: ReadonlyArray<Endpoint<GroupCoordinator | TransactionCoordinator | Cluster | Settings>> = [
  offsetCommitEndpoint,
  offsetFetchEndpoint,
  findCoordinatorEndpoint,
  joinGroupEndpoint,
  heartbeatEndpoint,
  leaveGroupEndpoint,
  syncGroupEndpoint,
  describeGroupsEndpoint,
  listGroupsEndpoint,
  deleteGroupsEndpoint,
  offsetDeleteEndpoint,
  consumerGroupHeartbeatEndpoint,
  consumerGroupDescribeEndpoint
]

// How each API in `schema/messages/transactions/apis.ts` is answered.

export const transactionEndpoints = [
  addOffsetsToTxn,
  addPartitionsToTxn,
  describeTransactions,
  endTxn,
  listTransactions,
  txnOffsetCommit,
  writeTxnMarkers
]

export const endpoints = [
  apiVersions,
  createTopics,
  deleteTopics,
  describeCluster,
  fetch,
  initProducerId,
  listOffsets,
  metadata,
  offsetForLeaderEpoch,
  produce,
  ...groupEndpoints,
  ...transactionEndpoints,
  ...adminEndpoints,
  ...authenticationEndpoints,
  ...accessEndpoints
]
