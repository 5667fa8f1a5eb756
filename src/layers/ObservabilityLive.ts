/** Shows what the broker is doing: always in the Metric registry, and on an HTTP port if `http.port` is set. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { publish } from "../observability/publish.ts"
import { makeSources } from "../observability/sources.ts"
import { formatHostPort } from "../schema/settings/listeners.ts"
import { Acceptor } from "../services/Acceptor.ts"
import { HttpPort } from "../services/HttpPort.ts"
import { Settings } from "../services/Settings.ts"

export const ObservabilityLive = Layer.unwrap(Effect.gen(function*() {
  const [first] = (yield* Acceptor).addresses
  yield* publish(formatHostPort(first.host, first.port), yield* makeSources)

  if ((yield* Settings).current["http.port"] === null) return Layer.succeed(HttpPort, { url: undefined })
  // A broker with no HTTP port never loads the code for one.
  return (yield* Effect.promise(() => import("./HttpPortLive.ts"))).HttpPortLive
}))
