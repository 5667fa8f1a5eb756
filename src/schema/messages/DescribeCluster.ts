import { api } from "../wire/Api.ts"
import { array, boolean, int16, int32, int8, string } from "../wire/types.ts"
import { OPERATIONS_NOT_ASKED } from "./Metadata.ts"

export const EndpointType = { Brokers: 1, Controllers: 2 } as const

export const DescribeCluster = api({
  name: "DescribeCluster",
  key: 60,
  versions: [0, 2],
  flexibleSince: 0,
  request: {
    includeClusterAuthorizedOperations: boolean.or(false),
    endpointType: int8.since(1).or(EndpointType.Brokers),
    includeFencedBrokers: boolean.since(2).or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    endpointType: int8.since(1).or(EndpointType.Brokers),
    clusterId: string.or(""),
    controllerId: int32.or(-1),
    brokers: array({
      brokerId: int32,
      host: string,
      port: int32,
      rack: string.nullable().or(null),
      isFenced: boolean.since(2).or(false)
    }).or([]),
    clusterAuthorizedOperations: int32.or(OPERATIONS_NOT_ASKED)
  }
})
