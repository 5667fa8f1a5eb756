/** The APIs with which tools look after topics and settings. */
import type { Api } from "../../wire/Api.ts"
import { AlterConfigs } from "./AlterConfigs.ts"
import { CreatePartitions } from "./CreatePartitions.ts"
import { DeleteRecords } from "./DeleteRecords.ts"
import { DescribeConfigs } from "./DescribeConfigs.ts"
import { DescribeLogDirs } from "./DescribeLogDirs.ts"
import { DescribeProducers } from "./DescribeProducers.ts"
import { DescribeTopicPartitions } from "./DescribeTopicPartitions.ts"
import { IncrementalAlterConfigs } from "./IncrementalAlterConfigs.ts"
import { ListConfigResources } from "./ListConfigResources.ts"
import { ListPartitionReassignments } from "./ListPartitionReassignments.ts"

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
