/** EndTxn 0–5. It is acknowledged once the outcome is synced, and as a rule once the markers are too. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { EndTxn, NEW_EPOCH_SINCE } from "../schema/messages/transactions.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { ask, codeFor, FENCED_SINCE } from "../transactions/ask.ts"
import { endTransaction } from "../transactions/state/end.ts"
import { EPOCH_MAX } from "../transactions/state/identity.ts"

export default define(EndTxn, {
  guard: (request, gate) =>
    gate.rights.may("Write", "TransactionalId", request.transactionalId)
      ? gate.pass(request)
      : gate.refuse(request, DENIED.TransactionalId),
  refuse: (_, errorCode) => ({ errorCode }),
  serve: TransactionCoordinator.useSync((coordinator) => (request, { version }) =>
    Effect.gen(function*() {
      const raisesEpoch = version >= NEW_EPOCH_SINCE
      const spareId = request.producerEpoch >= EPOCH_MAX ? yield* coordinator.newProducerId : -1
      return yield* ask(
        coordinator,
        request.transactionalId,
        (shard) => endTransaction(shard, { ...request, raisesEpoch }, spareId)
      )
    }).pipe(
      Effect.catch((why) => Effect.succeed({ errorCode: codeFor(why, version >= FENCED_SINCE) })),
      (answer) => Effect.succeed(parked(answer))
    )
  )
})
