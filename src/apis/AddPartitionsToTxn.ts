/** AddPartitionsToTxn 0–5. If any partition of a transaction does not exist, none is added. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { eachNumbered, joined, type Refuse } from "../requests/refuse.ts"
import { distinctPartitions } from "../requests/repeats.ts"
import { inTurns, spend } from "../runtime/turns.ts"
import { AddPartitionsToTxn, BETWEEN_BROKERS_SINCE } from "../schema/messages/transactions.ts"
import type { ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode, refusal } from "../schema/wire/ErrorCode.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { Topics } from "../services/Topics.ts"
import { askToEnlist, codeFor, FENCED_SINCE } from "../transactions/ask.ts"
import type { EnlistRequest, Verdicts } from "../transactions/state/enlist.ts"

/** Of one request's transactions, those that are with the coordinator at once. */
const TRANSACTIONS_AT_ONCE_MAX = 64
const TRANSACTION_COST = 20

const NOT_ATTEMPTED = refusal(ErrorCode.OperationNotAttempted)
const UNKNOWN = refusal(ErrorCode.UnknownTopicOrPartition)
const INTERNAL = refusal(ErrorCode.TopicAuthorizationFailed)

const refuse: Refuse<typeof AddPartitionsToTxn> = ({ topics }, errorCode) => ({
  errorCode,
  topics: eachNumbered(topics, errorCode)
})

export default define(AddPartitionsToTxn, {
  guard: (request, gate) => {
    const { rights } = gate
    if (gate.call.version >= BETWEEN_BROKERS_SINCE) {
      return rights.may("ClusterAction", "Cluster") ? gate.pass(request) : Effect.succeed({ errorCode: DENIED.Cluster })
    }
    if (!rights.may("Write", "TransactionalId", request.transactionalId)) {
      return gate.refuse(request, DENIED.TransactionalId)
    }
    return Effect.flatMap(
      gate.sift(request.topics, (topic) => gate.mayOnTopic("Write", topic)),
      ({ allowed, denied }) => {
        if (denied.length === 0) return gate.pass(request)
        // They are added all together or not at all.
        return Effect.succeed(joined(
          refuse({ ...request, topics: allowed }, ErrorCode.OperationNotAttempted),
          refuse({ ...request, topics: denied }, DENIED.Topic)
        ))
      }
    )
  },
  refuse,
  serve: Effect.gen(function*() {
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
})
