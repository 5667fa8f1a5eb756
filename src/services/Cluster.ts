/** The live brokers, and which of them leads each partition. Reads are from memory. docs/cluster.md has the protocol. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { OnChange } from "../runtime/changes.ts"
import type { Address } from "../schema/settings/listeners.ts"
import type { Api } from "../schema/wire/Api.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import type { Decoded, Encodable } from "../schema/wire/Field.ts"
import type { StorageError } from "./StorageError.ts"

export interface Member {
  readonly nodeId: number
  /** As advertised. */
  readonly listeners: ReadonlyArray<Address>
}

export interface Leader {
  readonly nodeId: number
  /** It grows each time that the partition is given to a broker, even to the same one again. */
  readonly epoch: number
}

/** Since the broker started, failed ones included. */
export interface StorageTraffic {
  sqlStatementsTotal: number
  objectRequestsTotal: number
}

export class Cluster extends Context.Service<Cluster, {
  /** Whether the storage is one that other brokers may share. */
  readonly isShared: boolean
  readonly nodeId: number
  /** In order of node id. This broker is among them while it has joined and holds its lease. */
  readonly members: ReadonlyArray<Member>
  /** For clients. It is `members`, but through an outage that ends every lease it stays as it was. */
  readonly listed: ReadonlyArray<Member>
  /** `undefined` while the partition has no live leader. If it names this broker, the LogStore will open the log. */
  readonly leaderOf: (topicId: string, index: number) => Leader | undefined
  /** Calls `listener` after members or leaders have changed. The logs that this broker lost are closed by then. */
  readonly onChange: OnChange
  /**
   * Makes this broker a member, with its share of the partitions, until the Scope closes. It then finishes its commits
   * and hands them over. It waits out the lease of a dead process with this node id, and is "Unusable" beside a live one.
   * `isListedByOthers` is asked while it has no lease.
   */
  readonly join: (
    listeners: ReadonlyArray<Address>,
    isListedByOthers: Effect.Effect<boolean>
  ) => Effect.Effect<void, StorageError, Scope.Scope>
  /** Returns once this service and the Catalog show all that any broker had committed when it began. */
  readonly refresh: Effect.Effect<void, StorageError>
  readonly traffic: Readonly<StorageTraffic>
}>()("effect-broker/Cluster") {}

// The other brokers of a cluster, as this one's client reaches them.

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
