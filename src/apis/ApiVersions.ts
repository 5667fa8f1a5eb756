/** ApiVersions 0–5. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { open } from "../requests/Guard.ts"
import { greet } from "../schema/messages/apis.ts"
import { ApiVersions } from "../schema/messages/cluster.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { Catalog } from "../services/Catalog.ts"
import { Settings } from "../services/Settings.ts"

export default define(ApiVersions, {
  guard: open,
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.gen(function*() {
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
})
