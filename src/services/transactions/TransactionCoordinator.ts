/** Runs decisions about transactions, one at a time for each shard, and sees each that is decided through to its end. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { TransactionShard } from "../../core/transactions/TransactionShard.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Shards } from "../coordinators/Shards.ts"

export class TransactionCoordinator extends Context.Service<
  TransactionCoordinator,
  Shards<TransactionShard> & {
    /**
     * Decides about one id. If that leaves or finds its transaction being completed, the answer waits a short while for
     * the markers, and an answer that `wasTooEarly` is decided again. This spares clients their back-off, and lets a
     * producer read what it has just committed.
     */
    readonly decide: <A>(
      transactionalId: string,
      decision: (shard: TransactionShard) => A,
      wasTooEarly: (answer: A) => boolean
    ) => Effect.Effect<A, Refusal>
    /** One that was never given out before. */
    readonly newProducerId: Effect.Effect<number, Refusal>
  }
>()("effect-broker/TransactionCoordinator") {}
