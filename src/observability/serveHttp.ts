/** The HTTP port: its limits, who may use it, and its life. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Response from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { createServer } from "node:http"
import { type AddressInfo, isIP } from "node:net"
import { formatHostPort } from "../schema/settings/listeners.ts"
import type { Catalog } from "../services/Catalog.ts"
import { Settings } from "../services/Settings.ts"
import type { Supervision } from "../services/Supervision.ts"
import { ListenError } from "../services/Transport.ts"
import { ConsoleRoutes } from "./consoleRoutes.ts"
import type { Observed } from "./sources.ts"
import { PROBE_PATHS, StatusRoutes } from "./statusRoutes.ts"

const HOST_HEADER = /^(?:\[([^\]]+)\]|([^:]+))(?::\d*)?$/

const nameIn = (host: string): string | undefined => {
  const match = HOST_HEADER.exec(host.toLowerCase())
  return match?.[1] ?? match?.[2]
}

/**
 * Whether a Host header means this broker. A web page can point a name of its own at a loopback port, and then read
 * from it as from its own site. It can do that neither with an address, nor with a name that is not its own.
 */
export const isOwnHost = (header: string, names: ReadonlyArray<string>): boolean => {
  const name = nameIn(header)
  return name !== undefined && (name === "localhost" || isIP(name) !== 0 || names.map(nameIn).includes(name))
}

export const CONNECTIONS_MAX = 64
/** For a request to arrive, and for a connection to make no progress. */
const STALL_MS = 15_000

/** The page may use what this port serves and nothing else, and may turn no text into markup. */
const HEADERS = {
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    + "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store"
}

const CURES: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is in use. Choose another http.port",
  EACCES: "this user may not use that port. Choose an http.port above 1023"
}

const listenError = (host: string, port: number, { code = "", message }: NodeJS.ErrnoException): ListenError =>
  new ListenError({
    message: `Cannot serve HTTP on ${formatHostPort(host, port)}: ${CURES[code] ?? `${message}. Check http.host`}.`
  })

const NoConsole = HttpRouter.add(
  "GET",
  "/",
  Response.text(
    "The console is off. To show every record to whoever can reach this port, set http.console.enable=true\n",
    { status: 403 }
  )
)

const objectionTo = Effect.fnUntraced(function*({ headers, method, url }: HttpServerRequest) {
  const settings = (yield* Settings).current
  // A probe learns nothing of the data, and is often sent by a name that nobody chose.
  const isWelcome = PROBE_PATHS.includes(url.split("?")[0])
    || isOwnHost(headers.host ?? "", [settings["http.host"], ...settings["http.allowed.hosts"]])
  if (!isWelcome) {
    return Response.text("To reach the broker by this name, add it to http.allowed.hosts\n", { status: 403 })
  }
  if (method === "GET" || method === "HEAD") return undefined
  return Response.text("This port is read-only\n", { status: 405, headers: { allow: "GET, HEAD" } })
})

/** Serves until the Scope closes, and yields its URL. */
export const serveHttp = Effect.fnUntraced(function*(
  host: string,
  port: number,
  hasConsole: boolean
): Effect.fn.Return<string, ListenError, Observed | Catalog | Supervision | Scope.Scope> {
  const route = yield* HttpRouter.toHttpEffect(Layer.merge(StatusRoutes, hasConsole ? ConsoleRoutes : NoConsole))
  const app = Effect.gen(function*() {
    const response = (yield* objectionTo(yield* HttpServerRequest)) ?? (yield* route)
    return Response.setHeaders(response, HEADERS)
  })

  const node = createServer({ requestTimeout: STALL_MS, connectionsCheckingInterval: STALL_MS }).setTimeout(STALL_MS)
  node.maxConnections = CONNECTIONS_MAX
  // So the limit on connections is one on requests too, which could otherwise be pipelined without end.
  node.maxRequestsPerSocket = 1
  const server = yield* Effect.mapError(
    NodeHttpServer.make(() => node, { host: host || undefined, port }),
    ({ cause }) => listenError(host, port, cause as NodeJS.ErrnoException)
  )
  yield* server.serve(app)
  // Nothing here writes, so no request is worth waiting for.
  yield* Effect.addFinalizer(() => Effect.sync(() => node.close().closeAllConnections()))

  const isEverywhere = ["", "0.0.0.0", "::"].includes(host)
  return `http://${formatHostPort(isEverywhere ? "localhost" : host, (node.address() as AddressInfo).port)}`
})
