import { api } from "../wire/Api.ts"
import { array, int16, int32, int64, string } from "../wire/types.ts"

export const ApiVersions = api({
  name: "ApiVersions",
  key: 18,
  versions: [0, 5],
  flexibleSince: 3,
  request: {
    clientSoftwareName: string.since(3),
    clientSoftwareVersion: string.since(3),
    clusterId: string.since(5).nullable().or(null),
    nodeId: int32.since(5).or(-1)
  },
  response: {
    errorCode: int16,
    apiKeys: array({ apiKey: int16, minVersion: int16, maxVersion: int16 }).or([]),
    throttleTimeMs: int32.since(1).or(0),
    supportedFeatures: array({ name: string, minVersion: int16, maxVersion: int16 }).tagged(0),
    finalizedFeaturesEpoch: int64.or(-1).tagged(1),
    finalizedFeatures: array({ name: string, maxVersionLevel: int16, minVersionLevel: int16 }).tagged(2)
  }
})
