/** Every API that the broker serves. */
import type { Api } from "../wire/Api.ts"
import { accessApis } from "./access/apis.ts"
import { adminApis } from "./admin/apis.ts"
import { ApiVersions } from "./ApiVersions.ts"
import { authenticationApis } from "./authentication/apis.ts"
import { CreateTopics } from "./CreateTopics.ts"
import { DeleteTopics } from "./DeleteTopics.ts"
import { DescribeCluster } from "./DescribeCluster.ts"
import { Fetch } from "./Fetch.ts"
import { groupApis } from "./groups/apis.ts"
import { InitProducerId } from "./InitProducerId.ts"
import { ListOffsets } from "./ListOffsets.ts"
import { Metadata } from "./Metadata.ts"
import { OffsetForLeaderEpoch } from "./OffsetForLeaderEpoch.ts"
import { Produce } from "./Produce.ts"
import { transactionApis } from "./transactions/apis.ts"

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
