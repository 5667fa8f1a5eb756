/** AddPartitionsToTxn 0-5. If any partition of a transaction does not exist, none is added. */
import * as Effect from "effect/Effect"
import type { EnlistRequest, Verdicts } from "../../core/transactions/enlist.ts"
import { inTurns, spend } from "../../fibers/turns.ts"
import { AddPartitionsToTxn, BETWEEN_BROKERS_SINCE } from "../../schema/messages/transactions/AddPartitionsToTxn.ts"
import type { ResponseOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import { Topics } from "../../services/log/Topics.ts"
import { parked } from "../../services/network/Router.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { endpoint } from "../Endpoint.ts"
import { distinctPartitions } from "../repeats.ts"
import { askToEnlist, codeFor, FENCED_SINCE } from "./ask.ts"

/** Of one request's transactions, those that are with the coordinator at once. */
const TRANSACTIONS_AT_ONCE_MAX = 64
const TRANSACTION_COST = 20

const NOT_ATTEMPTED = refusal(ErrorCode.OperationNotAttempted)
const UNKNOWN = refusal(ErrorCode.UnknownTopicOrPartition)
const INTERNAL = refusal(ErrorCode.TopicAuthorizationFailed)

export const addPartitionsToTxn = endpoint(
  AddPartitionsToTxn,
  Effect.gen(function*() {
    const [topics, coordinator] = yield* Effect.all([Topics, TransactionCoordinator])

    const answer = Effect.fnUntraced(function*(request: EnlistRequest, version: number) {
      const faultOf: Verdicts = (name, index) => {
        const topic = topics.byName.get(name)
        if (topic?.isInternal && version < BETWEEN_BROKERS_SINCE) return INTERNAL
        return topic?.partitions[index] === undefined ? UNKNOWN : undefined
      }
      const asked = yield* inTurns(
        distinctPartitions(request.topics, ({ name }) => name, ({ partitions }) => partitions)
      )
      const isFaulty = asked.some(({ indexes, name }) => indexes.some((index) => faultOf(name, index)))
      const deciding = isFaulty
        ? Effect.succeed<Verdicts>((name, index) => faultOf(name, index) ?? NOT_ATTEMPTED)
        : askToEnlist(coordinator, {
          ...request,
          topics: asked.map(({ indexes, name }) => ({ name, partitions: indexes }))
        })
      return yield* Effect.map(deciding, (verdicts) => ({
        transactionalId: request.transactionalId,
        topics: asked.map(({ indexes, name }) => ({
          name,
          partitions: indexes.map((partitionIndex) => ({
            partitionIndex,
            errorCode: codeFor(verdicts(name, partitionIndex), version >= FENCED_SINCE)
          }))
        }))
      }))
    })

    return (request, { version }) =>
      Effect.succeed(parked<ResponseOf<typeof AddPartitionsToTxn>>(
        version < BETWEEN_BROKERS_SINCE ? answer({ ...request, verifyOnly: false }, version) : Effect.map(
          Effect.forEach(
            request.transactions,
            (each) => Effect.andThen(spend(TRANSACTION_COST), answer(each, version)),
            {
              concurrency: TRANSACTIONS_AT_ONCE_MAX
            }
          ),
          (transactions) => ({ transactions })
        )
      ))
  })
)
