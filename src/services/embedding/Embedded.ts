import type * as Cause from "effect/Cause"
import type * as Effect from "effect/Effect"
import type { BrokerError } from "./BrokerError.ts"
import type { LocalClient } from "./LocalClient.ts"

/** The package does not export this key, so what lies under it is no promise to anyone. */
export const localClient: unique symbol = Symbol("effect-broker/localClient")

/** A broker, as the application that hosts it sees it. */
export interface Embedded {
  /** The `host:port` at which a client on this machine reaches the first listener. */
  readonly bootstrap: string
  /** Where health, metrics and the console are served, if the `http.port` setting is given. */
  readonly httpUrl: string | undefined
  /** Completes if a part of the broker dies of a defect. The application should then close the Layer. */
  readonly failure: Effect.Effect<Cause.Cause<unknown>>
  readonly [localClient]: Effect.Effect<LocalClient["Service"], BrokerError>
}
