/** How endpoints put a request to the coordinator. It gets its place in line on the Handler, and waits parked. */
import * as Effect from "effect/Effect"
import type { Caller } from "../../core/groups/Group.ts"
import type { Shard } from "../../core/groups/Shard.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { type Decision, GroupCoordinator, type Ticket } from "../../services/groups/GroupCoordinator.ts"
import { type Parked, parked } from "../../services/network/Router.ts"
import { askEach } from "../askShards.ts"
import type { Call } from "../Endpoint.ts"

export const callerOf = ({ client, clientId, version }: Call): Caller => ({
  version,
  clientId,
  // As Java prints an address.
  clientHost: `/${client.remoteAddress}`,
  connection: client
})

const answerOf = <A>(ticket: Ticket<A>, refused: (cause: Refusal) => A): Effect.Effect<A> =>
  Effect.catch(ticket.answer, (cause) => Effect.succeed(refused(cause)))

export interface Ask {
  /** For a decision that answers at once. `refused` gives the answer where the coordinator cannot. */
  readonly one: <A>(
    groupId: string,
    call: Call,
    decide: (shard: Shard) => A,
    refused: (cause: Refusal) => NoInfer<A>
  ) => Effect.Effect<Parked<A>>
  /** For a decision that waits for other members, which a stopping broker does not. */
  readonly andWait: <A>(
    groupId: string,
    call: Call,
    decision: Decision<A>,
    refused: (cause: Refusal) => A
  ) => Effect.Effect<Parked<A>>
  /** For a request about many groups, which is decided in slices. A group that is named twice is answered once. */
  readonly each: <A>(
    groupIds: ReadonlyArray<string>,
    decide: (shard: Shard, groupId: string) => A,
    refused: (cause: Refusal, groupId: string) => NoInfer<A>
  ) => Effect.Effect<Array<A>>
}

export const makeAsk: Effect.Effect<Ask, never, GroupCoordinator> = GroupCoordinator.useSync((coordinator) => ({
  one: <A>(groupId: string, call: Call, decide: (shard: Shard) => A, refused: (cause: Refusal) => A) =>
    Effect.map(
      coordinator.submit<A>(coordinator.shardOf(groupId), (shard, reply) => reply(decide(shard)), call.client),
      (ticket) => parked(answerOf(ticket, refused))
    ),

  andWait: (groupId, call, decision, refused) =>
    Effect.map(
      coordinator.submit(coordinator.shardOf(groupId), decision, call.client),
      (ticket) => parked(answerOf(ticket, refused), ticket.giveUp)
    ),

  each: (groupIds, decide, refused) => askEach(coordinator, groupIds, decide, refused)
}))
