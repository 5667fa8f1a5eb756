/** DescribeTransactions 0. An id that is named twice is answered once. */
import * as Effect from "effect/Effect"
import { describe } from "../../core/transactions/describe.ts"
import { DescribeTransactions } from "../../schema/messages/transactions/DescribeTransactions.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { askEach } from "../askShards.ts"
import { endpoint } from "../Endpoint.ts"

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
