/** The endpoints of the group coordinator. */
import type { Cluster } from "../../services/cluster/Cluster.ts"
import type { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import type { Settings } from "../../services/Settings.ts"
import type { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import type { Endpoint } from "../Endpoint.ts"
import { consumerGroupDescribeEndpoint } from "./ConsumerGroupDescribe.ts"
import { consumerGroupHeartbeatEndpoint } from "./ConsumerGroupHeartbeat.ts"
import { deleteGroupsEndpoint } from "./DeleteGroups.ts"
import { describeGroupsEndpoint } from "./DescribeGroups.ts"
import { findCoordinatorEndpoint } from "./FindCoordinator.ts"
import { heartbeatEndpoint } from "./Heartbeat.ts"
import { joinGroupEndpoint } from "./JoinGroup.ts"
import { leaveGroupEndpoint } from "./LeaveGroup.ts"
import { listGroupsEndpoint } from "./ListGroups.ts"
import { offsetCommitEndpoint } from "./OffsetCommit.ts"
import { offsetDeleteEndpoint } from "./OffsetDelete.ts"
import { offsetFetchEndpoint } from "./OffsetFetch.ts"
import { syncGroupEndpoint } from "./SyncGroup.ts"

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
