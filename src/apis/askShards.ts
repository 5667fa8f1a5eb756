/** Requests that concern many shards of a coordinator. The outer Effect takes their places in line, and the inner one waits. */
import * as Effect from "effect/Effect"
import type { Refusal } from "../schema/wire/Refusal.ts"
import type { Shards } from "../services/coordinators/Shards.ts"
import { mentionsBy } from "./repeats.ts"

/** One decision for each shard that has any of the ids. An id that is named twice is answered once. */
export const askEach = Effect.fnUntraced(function*<Shard, A>(
  { shardOf, submit }: Shards<Shard>,
  ids: ReadonlyArray<string>,
  decide: (shard: Shard, id: string) => A,
  refused: (cause: Refusal, id: string) => NoInfer<A>
): Effect.fn.Return<Effect.Effect<Array<A>>> {
  const distinct = [...new Set(ids)]
  const parts: Array<Effect.Effect<Array<[string, A]>>> = []
  for (const [index, ofShard] of mentionsBy(distinct, shardOf)) {
    const { answer } = yield* submit<Array<[string, A]>>(
      index,
      (shard, reply) => reply(ofShard.map((id) => [id, decide(shard, id)]))
    )
    parts.push(
      Effect.catch(answer, (cause) => Effect.succeed(ofShard.map((id): [string, A] => [id, refused(cause, id)])))
    )
  }
  return Effect.map(Effect.all(parts), (answers) => {
    const byId = new Map(answers.flat())
    return distinct.map((id) => byId.get(id)!)
  })
})

/** Gathers from every shard that this broker coordinates, and so loads them all. */
export const askAll = <Shard, A>(
  shards: Shards<Shard>,
  gather: (shard: Shard) => ReadonlyArray<A>
): Effect.Effect<Effect.Effect<Array<A>, Refusal>> =>
  Effect.map(
    Effect.forEach(
      shards.ledHere(),
      (index) => shards.submit<ReadonlyArray<A>>(index, (shard, reply) => reply(gather(shard)))
    ),
    (tickets) => Effect.map(Effect.forEach(tickets, ({ answer }) => answer), (lists) => lists.flat())
  )
