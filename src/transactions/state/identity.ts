/** Who holds a transactional id: a producer id and an epoch, of which only the latest may act. */
import type { Transaction } from "../../schema/TransactionRecord.ts"
import { ErrorCode, type Refusal, refusal } from "../../schema/wire/ErrorCode.ts"
import type { TransactionShard } from "./TransactionShard.ts"

/** The last that a producer is given. One more is left, for the marker that ends its transaction. */
export const EPOCH_MAX = 32_766

export interface ProducerIdAndEpoch {
  readonly producerId: number
  readonly producerEpoch: number
}

/** Whom a request says that it comes from. */
export interface Claim extends ProducerIdAndEpoch {
  readonly transactionalId: string
}

export const FENCED = refusal(
  ErrorCode.ProducerFenced,
  "A newer producer has taken the transactional id, or the transaction timed out"
)
export const CONCURRENT = refusal(ErrorCode.ConcurrentTransactions, "The transaction before is still being completed")
const UNKNOWN_PRODUCER = refusal(
  ErrorCode.InvalidProducerIdMapping,
  "The transactional id does not belong to this producer id"
)

export const idAndEpochOf = ({ producerEpoch, producerId }: ProducerIdAndEpoch): ProducerIdAndEpoch => ({
  producerId,
  producerEpoch
})

export const isCurrent = (transaction: Transaction, claim: ProducerIdAndEpoch): boolean =>
  claim.producerId === transaction.producerId && claim.producerEpoch === transaction.producerEpoch
  && claim.producerEpoch <= EPOCH_MAX

/** The holder, which has not yet heard of its latest epoch. */
export const isOneBehind = (transaction: Transaction, claim: ProducerIdAndEpoch): boolean =>
  claim.producerEpoch === transaction.formerEpoch && claim.producerEpoch >= 0
  && claim.producerId === (transaction.producerEpoch === 0 ? transaction.previousProducerId : transaction.producerId)

/** The holder, which has been told of a new producer id that comes into force once its transaction is complete. */
export const isAhead = (transaction: Transaction, claim: ProducerIdAndEpoch): boolean =>
  claim.producerId >= 0 && claim.producerId === transaction.nextProducerId

/** The id's state, if the producer id is or has just been its own. */
export const lookUp = (shard: TransactionShard, claim: Claim): Transaction | Refusal => {
  if (claim.transactionalId === "") return refusal(ErrorCode.InvalidRequest, "A transactional id cannot be empty")
  const transaction = shard.transactions.get(claim.transactionalId)
  if (transaction !== undefined && isAhead(transaction, claim)) return CONCURRENT
  return transaction !== undefined && (transaction.producerId === claim.producerId || isOneBehind(transaction, claim))
    ? transaction
    : UNKNOWN_PRODUCER
}

/** Moves the id to a new producer id, since its own has run out of epochs. */
export const rotated = (transaction: Transaction, producerId: number): Transaction => ({
  ...transaction,
  producerId,
  producerEpoch: 0,
  previousProducerId: transaction.producerId,
  nextProducerId: -1
})
