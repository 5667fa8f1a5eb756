/** How endpoints put a request to the transaction coordinator. */
import * as Effect from "effect/Effect"
import { enlist, type EnlistRequest, type Verdicts } from "../../core/transactions/enlist.ts"
import { CONCURRENT } from "../../core/transactions/identity.ts"
import type { TransactionShard } from "../../core/transactions/TransactionShard.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { isRefusal } from "../findPartition.ts"

type Coordinator = TransactionCoordinator["Service"]

/** Of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn. */
export const FENCED_SINCE = 2

/** Versions from before PRODUCER_FENCED say INVALID_PRODUCER_EPOCH in its place. */
export const codeFor = (why: Refusal | undefined, knowsFenced: boolean): ErrorCode =>
  why?.errorCode === ErrorCode.ProducerFenced && !knowsFenced
    ? ErrorCode.InvalidProducerEpoch
    : why?.errorCode ?? ErrorCode.None

export const ask = <A extends object>(
  coordinator: Coordinator,
  transactionalId: string,
  decision: (shard: TransactionShard) => A | Refusal
): Effect.Effect<A, Refusal> =>
  Effect.flatMap(
    coordinator.decide(transactionalId, decision, (answer) => answer === CONCURRENT),
    (answer) => isRefusal(answer) ? Effect.fail(answer) : Effect.succeed(answer)
  )

export const askToEnlist = (coordinator: Coordinator, request: EnlistRequest): Effect.Effect<Verdicts> =>
  Effect.catch(
    ask(coordinator, request.transactionalId, (shard) => enlist(shard, request)),
    (why) => Effect.succeed(() => why)
  )
