/** The second stage: a pool of Processors, each the only owner of its sockets. They frame, decode, encode and write. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { ProcessorStats } from "../schema/network/Stats.ts"
import type { Incoming } from "./Transport.ts"

export interface Admitted {
  readonly incoming: Incoming
  /** Gives back the connection's place under the limits. Runs once, when it has closed. */
  readonly release: Effect.Effect<void>
}

export class Processor extends Context.Service<Processor, {
  /** Gives the connection to the next Processor in turn that has room. Suspends while none has. */
  readonly assign: (connection: Admitted) => Effect.Effect<void>
  /** Asks each Processor, and waits for all. */
  readonly stats: Effect.Effect<ReadonlyArray<ProcessorStats>>
}>()("effect-broker/Processor") {}
