/** Where health, metrics and the console are served. */
import * as Context from "effect/Context"

export class HttpPort extends Context.Service<HttpPort, {
  /** Such as `http://127.0.0.1:9093`, with the port that was bound. Undefined unless `http.port` is set. */
  readonly url: string | undefined
}>()("effect-broker/HttpPort") {}
