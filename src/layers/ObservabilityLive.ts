/** Shows what the broker is doing: always in the Metric registry, and on an HTTP port if `http.port` is set. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { isLoopback } from "../network/networkSettings.ts"
import { publish } from "../observability/publish.ts"
import { makeSources, type Observed } from "../observability/sources.ts"
import { formatHostPort } from "../schema/settings/listeners.ts"
import { Acceptor } from "../services/Acceptor.ts"
import type { Catalog } from "../services/Catalog.ts"
import { HttpPort } from "../services/HttpPort.ts"
import { Settings } from "../services/Settings.ts"
import type { Supervision } from "../services/Supervision.ts"
import type { ListenError } from "../services/Transport.ts"

export const ObservabilityLive: Layer.Layer<HttpPort, ListenError, Observed | Catalog | Supervision> = Layer.effect(
  HttpPort,
  Effect.gen(function*() {
    const [first] = (yield* Acceptor).addresses
    yield* publish(formatHostPort(first.host, first.port), yield* makeSources)

    const settings = (yield* Settings).current
    if (settings["http.port"] === null) return { url: undefined }
    // A broker with no HTTP port never loads the code for one.
    const { serveHttp } = yield* Effect.promise(() => import("../observability/serveHttp.ts"))
    // The console shows every record to whoever asks, so it would be a way around authentication.
    const hasConsole = settings["http.console.enable"]
      ?? !settings["listeners"].some(({ sasl, tls }) => sasl || (tls && tls.clientAuth !== "none"))
    const url = yield* serveHttp(settings["http.host"], settings["http.port"], hasConsole)
    yield* Effect.logInfo(
      hasConsole
        ? `The console is at ${url}`
        : `Health and metrics are at ${url}. The console is off: see http.console.enable`
    )
    if (hasConsole && !isLoopback(settings["http.host"])) {
      yield* Effect.logWarning(
        "The console shows every record to anyone who can reach it: see http.host and http.console.enable"
      )
    }
    return { url }
  })
)
