/** What a protocol's server implements. Handlers call it, and it never sees a socket. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Peer } from "./Transport.ts"

/** One connection, as the Handlers know it. */
export interface Client extends Peer {
  /** Who the client has shown itself to be, as in `User:alice`. */
  readonly principal: string
  /** Calls `listener` once, when the client will send nothing more: at once, if that is so already. */
  readonly onHangUp: (listener: () => void) => void
}

/** The principal of a client that has not authenticated. */
export const ANONYMOUS = "User:ANONYMOUS"

/** With `throttleMs`, the reply leaves at once, and the connection stays muted for that long. */
export type Reply<Response> =
  | { readonly _tag: "Send"; readonly response: Response; readonly throttleMs?: number }
  | { readonly _tag: "NoOp"; readonly throttleMs?: number }
  | { readonly _tag: "Close"; readonly reason: string }

/** Work that must wait. It holds no Handler, must not keep the request's frame, and ends with its connection. */
export interface Parked<A> {
  readonly _tag: "Parked"
  readonly answer: Effect.Effect<A>
  /** Asks for the answer now, since the broker is stopping. For waits that a client chose, such as a long poll. */
  readonly hurry?: (() => void) | undefined
}

export const parked = <A>(answer: Effect.Effect<A>, hurry?: () => void): Parked<A> => ({
  _tag: "Parked",
  answer,
  hurry
})

/**
 * By the Scope of a run: parked work that clients can bring faster than it is done. The run's frames stay charged to the
 * request budget until it ends, so that those clients are read no faster.
 */
export const backlogs: WeakMap<Scope.Scope, Fiber.Fiber<unknown>> = new WeakMap()

export interface Routes<Request, Response> {
  /**
   * Never fails: a refusal is a response. `scope` closes once the reply is written, or can no longer be. Bytes of the
   * request that are needed after the reply must be copied.
   */
  route(request: Request, client: Client, scope: Scope.Scope): Effect.Effect<Reply<Response> | Parked<Reply<Response>>>
}

/** To a Handler, requests and responses are opaque: it passes them between a Processor and the Router. */
export class Router extends Context.Service<Router, Routes<unknown, unknown>>()("effect-broker/Router") {}
