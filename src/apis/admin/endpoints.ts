/** Serves every API in `adminApis`. */
import type { Topics } from "../../services/log/Topics.ts"
import type { Settings } from "../../services/Settings.ts"
import type { Endpoint } from "../Endpoint.ts"
import { alterConfigs } from "./AlterConfigs.ts"
import { createPartitions } from "./CreatePartitions.ts"
import { deleteRecords } from "./DeleteRecords.ts"
import { describeConfigs } from "./DescribeConfigs.ts"
import { describeLogDirs } from "./DescribeLogDirs.ts"
import { describeProducers } from "./DescribeProducers.ts"
import { describeTopicPartitions } from "./DescribeTopicPartitions.ts"
import { incrementalAlterConfigs } from "./IncrementalAlterConfigs.ts"
import { listConfigResources } from "./ListConfigResources.ts"
import { listPartitionReassignments } from "./ListPartitionReassignments.ts"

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
