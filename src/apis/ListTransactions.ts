/** ListTransactions 0–2. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { askAll, LISTINGS_AT_ONCE_MAX } from "../coordinators/askShards.ts"
import { define } from "../requests/Definition.ts"
import { amendInTurns } from "../requests/Guard.ts"
import { compilePattern, makePacer } from "../requests/patterns.ts"
import { ListTransactions } from "../schema/messages/transactions.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { isStateName, listed } from "../transactions/state/TransactionShard.ts"

export default define(ListTransactions, {
  guard: (request, gate) =>
    amendInTurns(gate.pass(request), function*(body) {
      const transactions = yield* gate.keeping(
        body.transactions ?? [],
        ({ transactionalId }) => gate.rights.has("Describe", "TransactionalId", transactionalId)
      )
      return { ...body, transactions }
    }),
  refuse: (_, errorCode) => ({ errorCode }),
  isAdministrative: true,
  serve: TransactionCoordinator.useSync((coordinator) => {
    const turn = Semaphore.makeUnsafe(LISTINGS_AT_ONCE_MAX)
    const list = Effect.fnUntraced(
      function*({ idPattern, olderThanMs, ...request }: RequestOf<typeof ListTransactions>) {
        const pattern = idPattern ? yield* compilePattern(idPattern) : undefined
        const filter = { states: new Set(request.states), producerIds: new Set(request.producerIds), olderThanMs }
        const found = yield* turn.withPermit(askAll(coordinator, (shard) => listed(shard, filter)))
        const matches = pattern && makePacer(pattern)
        return {
          unknownStates: [...filter.states].filter((name) => !isStateName(name)),
          transactions: matches === undefined
            ? found
            : yield* Effect.filter(found, ({ transactionalId }) => matches(transactionalId))
        }
      }
    )
    return (request) =>
      Effect.succeed(parked(Effect.catch(list(request), ({ errorCode }) => Effect.succeed({ errorCode }))))
  })
})
