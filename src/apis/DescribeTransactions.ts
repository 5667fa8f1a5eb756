/** DescribeTransactions 0. An id that is named twice is answered once. */
import * as Effect from "effect/Effect"
import { askEach } from "../coordinators/askShards.ts"
import { define } from "../requests/Definition.ts"
import { amendInTurns, DENIED } from "../requests/Guard.ts"
import { DescribeTransactions } from "../schema/messages/transactions.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { describe } from "../transactions/state/TransactionShard.ts"

export default define(DescribeTransactions, {
  guard: (request, gate) => {
    const isAllowed = (id: string): boolean => gate.rights.may("Describe", "TransactionalId", id)
    const verdict = gate.passAllowed(request, "transactionalIds", DENIED.TransactionalId, isAllowed)
    return amendInTurns(verdict, function*(body) {
      const transactions = []
      for (const each of body.transactions) {
        const topics = each.topics && (yield* gate.keeping(each.topics, ({ name }) => gate.sees(name)))
        transactions.push(topics === undefined ? each : { ...each, topics })
        yield 1
      }
      return { transactions }
    })
  },
  refuse: ({ transactionalIds }, errorCode) => ({
    transactions: transactionalIds.map((transactionalId) => ({ transactionalId, errorCode }))
  }),
  isAdministrative: true,
  serve: TransactionCoordinator.useSync((coordinator) => ({ transactionalIds }) =>
    Effect.map(
      askEach(coordinator, transactionalIds, describe, ({ errorCode }, transactionalId) => ({
        transactionalId,
        errorCode
      })),
      (transactions) => ({ transactions })
    )
  )
})
