/** Serves every API in `adminApis`. */
import type { Topics } from "../../services/log/Topics.ts"
import type { Settings } from "../../services/Settings.ts"
import type { Endpoint } from "../Endpoint.ts"
import { alterConfigs } from "./alterConfigs.ts"
import { createPartitions } from "./createPartitions.ts"
import { deleteRecords } from "./deleteRecords.ts"
import { describeConfigs } from "./describeConfigs.ts"
import { describeLogDirs } from "./describeLogDirs.ts"
import { describeProducers } from "./describeProducers.ts"
import { describeTopicPartitions } from "./describeTopicPartitions.ts"
import { incrementalAlterConfigs } from "./incrementalAlterConfigs.ts"
import { listConfigResources } from "./listConfigResources.ts"
import { listPartitionReassignments } from "./listPartitionReassignments.ts"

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
