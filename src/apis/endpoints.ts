/** How each API in `schema/messages/apis.ts` is answered. */
import { accessEndpoints } from "./access/endpoints.ts"
import { adminEndpoints } from "./admin/endpoints.ts"
import { apiVersions } from "./ApiVersions.ts"
import { authenticationEndpoints } from "./authentication/endpoints.ts"
import { createTopics } from "./CreateTopics.ts"
import { deleteTopics } from "./DeleteTopics.ts"
import { describeCluster } from "./DescribeCluster.ts"
import { fetch } from "./Fetch.ts"
import { groupEndpoints } from "./groups/endpoints.ts"
import { initProducerId } from "./InitProducerId.ts"
import { listOffsets } from "./ListOffsets.ts"
import { metadata } from "./Metadata.ts"
import { offsetForLeaderEpoch } from "./OffsetForLeaderEpoch.ts"
import { produce } from "./Produce.ts"
import { transactionEndpoints } from "./transactions/endpoints.ts"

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
