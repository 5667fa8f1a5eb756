/** The third stage: fibers that take from the one requestQueue, and answer into the responseQueue of a Processor. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { Requests, ToProcessor } from "../schema/network/Mail.ts"
import type { HandlerStats } from "../schema/network/Stats.ts"
import type { Client } from "./Router.ts"

/** One item of the requestQueue. */
export interface Run {
  readonly processorId: number
  readonly mail: Requests
  readonly client: Client
  /** Closes once the responses are written or the connection is gone. That ends parked work and frees leases. */
  readonly scope: Scope.Closeable
}

export interface Registration {
  /** Never used twice, so a Processor gets nothing that was meant for the one that it replaced. */
  readonly processorId: number
  /** It needs no bound of its own: a muted connection has one run in hand. */
  readonly responseQueue: Queue.Queue<ToProcessor>
}

export class Handler extends Context.Service<Handler, {
  readonly register: Effect.Effect<Registration, never, Scope.Scope>
  /** Suspends while the requestQueue is full. */
  readonly submit: (run: Run) => Effect.Effect<void>
  /** From now on, work that waits at its client's choice answers at once. */
  readonly hurry: Effect.Effect<void>
  readonly stats: Effect.Effect<HandlerStats>
}>()("effect-broker/Handler") {}
