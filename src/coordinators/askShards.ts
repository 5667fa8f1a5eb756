/** Requests that concern many shards of a coordinator. A wide one is decided in slices, with others' decisions between. */
import * as Effect from "effect/Effect"
import { gathering } from "../requests/repeats.ts"
import { mapping } from "../runtime/Steps.ts"
import { inTurns, SLICE_COST, spend } from "../runtime/turns.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import type { Shards } from "../services/coordinators.ts"
import type { ShardState } from "./Machine.ts"

const SHARDS_AT_ONCE_MAX = 64
/** Beside what the decision itself adds to its shard's cost. */
const ID_COST = 5

/** An id that is named twice is answered once. */
export const askEach = Effect.fnUntraced(function*<Shard extends ShardState, A>(
  { shardOf, submit }: Shards<Shard>,
  ids: ReadonlyArray<string>,
  decide: (shard: Shard, id: string) => A,
  refused: (cause: Refusal, id: string) => NoInfer<A>
): Effect.fn.Return<Array<A>> {
  const places = new Map<string, number>()
  yield* inTurns(mapping(ids, (id) => places.has(id) || places.set(id, places.size)))
  const byShard = yield* inTurns(gathering(places.keys(), shardOf))
  const answers = Array.from<A>({ length: places.size })

  const askShard = Effect.fnUntraced(function*([index, ofShard]: readonly [number, ReadonlyArray<string>]) {
    let done = 0
    const decideSlice = (shard: Shard): number => {
      let at = done
      for (const costMax = shard.cost + SLICE_COST; at < ofShard.length && shard.cost < costMax; at++) {
        answers[places.get(ofShard[at])!] = decide(shard, ofShard[at])
        shard.cost += ID_COST
      }
      return at
    }
    while (done < ofShard.length) {
      if (done > 0 || places.size * ID_COST > SLICE_COST) yield* spend(SLICE_COST)
      const { answer } = yield* submit<number>(index, (shard, reply) => reply(decideSlice(shard)))
      const outcome = yield* Effect.result(answer)
      if (outcome._tag === "Failure") {
        yield* inTurns(mapping(ofShard.slice(done), (id) => answers[places.get(id)!] = refused(outcome.failure, id)))
      }
      done = outcome._tag === "Success" ? outcome.success : ofShard.length
    }
  })
  yield* Effect.forEach(byShard, askShard, { concurrency: SHARDS_AT_ONCE_MAX, discard: true })
  return answers
})

/** A listing is as long as the broker has groups or transactions, however short its request. */
export const LISTINGS_AT_ONCE_MAX = 2

/** Gathers from every shard that this broker coordinates, and so loads them all. */
export const askAll = <Shard, A>(
  shards: Shards<Shard>,
  gather: (shard: Shard) => ReadonlyArray<A>
): Effect.Effect<Array<A>, Refusal> =>
  Effect.forEach(
    shards.ledHere(),
    (index) =>
      Effect.andThen(spend(SLICE_COST), shards.submit<ReadonlyArray<A>>(index, (shard, reply) => reply(gather(shard))))
  ).pipe(Effect.flatMap(Effect.forEach(({ answer }) => answer)), Effect.map((lists) => lists.flat()))
