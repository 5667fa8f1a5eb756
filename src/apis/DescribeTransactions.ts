/** DescribeTransactions 0. An id that is named twice is answered once. */
import * as Effect from "effect/Effect"
import { askEach } from "../coordinators/askShards.ts"
import { endpoint } from "../requests/Call.ts"
import { DescribeTransactions } from "../schema/messages/transactions.ts"
import { TransactionCoordinator } from "../services/coordinators.ts"
import { describe } from "../transactions/state/TransactionShard.ts"

export const describeTransactions = endpoint(
  DescribeTransactions,
  TransactionCoordinator.useSync((coordinator) => ({ transactionalIds }) =>
    Effect.map(
      askEach(coordinator, transactionalIds, describe, ({ errorCode }, transactionalId) => ({
        transactionalId,
        errorCode
      })),
      (transactions) => ({ transactions })
    )
  )
)
