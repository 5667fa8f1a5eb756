/** InitProducerId 0–5, without two-phase commit. With no transactional id, the producer always gets a new id. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { InitProducerId } from "../schema/messages/transactions.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { ask, codeFor } from "../transactions/ask.ts"
import { initProducer } from "../transactions/state/init.ts"

const FENCED_SINCE = 4

export default define(InitProducerId, {
  guard: (request, gate) => {
    const { rights } = gate
    const { transactionalId } = request
    if (transactionalId !== null) {
      return rights.may("Write", "TransactionalId", transactionalId)
        ? gate.pass(request)
        : gate.refuse(request, DENIED.TransactionalId)
    }
    return rights.hasOnSome("Write", "Topic") || rights.may("IdempotentWrite", "Cluster")
      ? gate.pass(request)
      : gate.refuse(request, DENIED.Cluster)
  },
  refuse: (_, errorCode) => ({ errorCode }),
  serve: TransactionCoordinator.useSync((coordinator) => {
    const init = Effect.fnUntraced(function*({ transactionalId, ...request }: RequestOf<typeof InitProducerId>) {
      const producerId = yield* coordinator.newProducerId
      return transactionalId === null
        ? { producerId, producerEpoch: 0 }
        : yield* ask(
          coordinator,
          transactionalId,
          (shard) => initProducer(shard, { ...request, transactionalId }, producerId)
        )
    })

    return (request, { version }) => {
      if (request.transactionalId === "" || (request.producerId === -1) !== (request.producerEpoch === -1)) {
        return Effect.succeed({ errorCode: ErrorCode.InvalidRequest })
      }
      return Effect.succeed(
        parked(
          Effect.catch(init(request), (why) => Effect.succeed({ errorCode: codeFor(why, version >= FENCED_SINCE) }))
        )
      )
    }
  })
})
