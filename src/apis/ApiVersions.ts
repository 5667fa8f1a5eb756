/** ApiVersions 0–5. */
import * as Effect from "effect/Effect"
import { endpoint } from "../requests/Call.ts"
import { apis } from "../schema/messages/apis.ts"
import { ApiVersions } from "../schema/messages/cluster.ts"
import { isTooNewApiVersions } from "../schema/messages/envelope.ts"
import { Produce } from "../schema/messages/records.ts"
import type { Api, RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Catalog } from "../services/Catalog.ts"
import { Settings } from "../services/Settings.ts"

const SOFTWARE_NAME = /^[a-z\d]([a-z\d.-]*[a-z\d])?$/i

/** Features that this broker has, each finalised at its highest level. */
const FEATURES: ReadonlyArray<{ readonly name: string; readonly minVersion: number; readonly maxVersion: number }> = [
  { name: "group.version", minVersion: 0, maxVersion: 1 },
  { name: "transaction.version", minVersion: 0, maxVersion: 2 }
]

const rangeOf = ({ key, versions }: Api) => ({
  apiKey: key,
  // As in Kafka, Produce 0–2 are listed and not served: librdkafka compresses only if it sees them.
  minVersion: key === Produce.key ? 0 : versions[0],
  maxVersion: versions[1]
})

const listing = (version: number): ResponseOf<typeof ApiVersions> => ({
  errorCode: ErrorCode.None,
  apiKeys: apis.map(rangeOf),
  // Clients that speak only version 3 reject a feature whose lowest level is 0.
  supportedFeatures: FEATURES.filter(({ minVersion }) => version > 3 || minVersion > 0),
  finalizedFeaturesEpoch: 0,
  finalizedFeatures: FEATURES.map(({ maxVersion, name }) => ({
    name,
    minVersionLevel: maxVersion,
    maxVersionLevel: maxVersion
  }))
})

/** The answer to a client that names no broker. A Processor gives it too, before SASL. */
export const greet = (request: RequestOf<typeof ApiVersions>, version: number): ResponseOf<typeof ApiVersions> => {
  if (isTooNewApiVersions(ApiVersions.key, version)) {
    return { errorCode: ErrorCode.UnsupportedVersion, apiKeys: [rangeOf(ApiVersions)] }
  }
  const isNamed = SOFTWARE_NAME.test(request.clientSoftwareName) && SOFTWARE_NAME.test(request.clientSoftwareVersion)
  const isInvalid = (version >= 3 && !isNamed) || (request.clusterId === null) !== (request.nodeId === -1)
  return isInvalid ? { errorCode: ErrorCode.InvalidRequest } : listing(version)
}

export const apiVersions = endpoint(
  ApiVersions,
  Effect.gen(function*() {
    const { clusterId } = yield* Catalog
    const settings = yield* Settings

    const answer = (request: RequestOf<typeof ApiVersions>, version: number): ResponseOf<typeof ApiVersions> => {
      const greeting = greet(request, version)
      const isMeant = request.clusterId === null
        || (request.clusterId === clusterId && request.nodeId === settings.current["node.id"])
      return isMeant || greeting.errorCode !== ErrorCode.None ? greeting : { errorCode: ErrorCode.RebootstrapRequired }
    }

    return (request, { version }) => Effect.succeed(answer(request, version))
  })
)
