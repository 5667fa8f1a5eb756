/** What administrators are told of transactions. */
import type { DescribeTransactions } from "../../schema/messages/transactions/DescribeTransactions.ts"
import type { ListTransactions } from "../../schema/messages/transactions/ListTransactions.ts"
import { State } from "../../schema/transactions/TransactionRecord.ts"
import type { ResponseOf } from "../../schema/wire/Api.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import type { TransactionShard } from "./TransactionShard.ts"

type Description = ResponseOf<typeof DescribeTransactions>["transactions"][number]
type Listing = NonNullable<ResponseOf<typeof ListTransactions>["transactions"]>[number]

/** An empty set, or a negative age, lets all through. */
export interface Filter {
  readonly states: ReadonlySet<string>
  readonly producerIds: ReadonlySet<number>
  readonly olderThanMs: number
}

const STATE_NAMES = Object.keys(State)

/** Kafka has two more, which no transaction is ever seen in. */
export const isStateName = (name: string): boolean => [...STATE_NAMES, "Dead", "PrepareEpochFence"].includes(name)

export const describe = (shard: TransactionShard, transactionalId: string): Description => {
  const known = shard.transactions.get(transactionalId)
  if (known !== undefined) return { ...known, transactionalId, state: STATE_NAMES[known.state] }
  return {
    transactionalId,
    errorCode: transactionalId === "" ? ErrorCode.InvalidRequest : ErrorCode.TransactionalIdNotFound
  }
}

export const listed = (shard: TransactionShard, { olderThanMs, producerIds, states }: Filter): Array<Listing> =>
  [...shard.transactions].flatMap(([transactionalId, { producerId, startedAtMs, state }]) => {
    const isWanted = (states.size === 0 || states.has(STATE_NAMES[state]))
      && (producerIds.size === 0 || producerIds.has(producerId))
      && (olderThanMs < 0 || shard.timestamp - startedAtMs > olderThanMs)
    return isWanted ? [{ transactionalId, producerId, state: STATE_NAMES[state] }] : []
  })
