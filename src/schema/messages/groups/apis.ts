/** The APIs of the group coordinator. */
import type { Api } from "../../wire/Api.ts"
import { ConsumerGroupDescribe } from "./ConsumerGroupDescribe.ts"
import { ConsumerGroupHeartbeat } from "./ConsumerGroupHeartbeat.ts"
import { DeleteGroups } from "./DeleteGroups.ts"
import { DescribeGroups } from "./DescribeGroups.ts"
import { FindCoordinator } from "./FindCoordinator.ts"
import { Heartbeat } from "./Heartbeat.ts"
import { JoinGroup } from "./JoinGroup.ts"
import { LeaveGroup } from "./LeaveGroup.ts"
import { ListGroups } from "./ListGroups.ts"
import { OffsetCommit } from "./OffsetCommit.ts"
import { OffsetDelete } from "./OffsetDelete.ts"
import { OffsetFetch } from "./OffsetFetch.ts"
import { SyncGroup } from "./SyncGroup.ts"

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
