/** The first stage: it admits connections on each listener, hands them to the Processors, and never reads a byte. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { AcceptorStats } from "../schema/network/Stats.ts"

export interface ListenerAddress {
  readonly listener: string
  /** Empty for every interface. */
  readonly host: string
  /** The port that was bound, even where the setting says 0. */
  readonly port: number
}

export class Acceptor extends Context.Service<Acceptor, {
  /** In the order of the `listeners` setting. */
  readonly addresses: ReadonlyArray<ListenerAddress>
  readonly stats: Effect.Effect<ReadonlyArray<AcceptorStats>>
}>()("effect-broker/Acceptor") {}
