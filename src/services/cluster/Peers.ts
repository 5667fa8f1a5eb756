/** The other brokers of a cluster, as this one's client reaches them. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Api } from "../../schema/wire/Api.ts"
import type { Decoded, Encodable } from "../../schema/wire/Field.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"

export class Peers extends Context.Service<Peers, {
  /** It fails if the broker cannot be reached, or as soon as it is no longer a member. The request may have been served. */
  readonly call: <A extends Api>(
    nodeId: number,
    api: A,
    version: number,
    body: Encodable<A["request"]["fields"]>
  ) => Effect.Effect<Decoded<A["response"]["fields"]>, Refusal>
  /** Lets the others know this broker when it logs in. It follows the join, since a node id may be taken. */
  readonly introduce: Effect.Effect<void>
}>()("effect-broker/Peers") {}
