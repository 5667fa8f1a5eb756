/** InitProducerId with a transactional id: it gives the caller a new epoch, and so fences whoever held the id before. */
import { State, type Transaction } from "../../schema/TransactionRecord.ts"
import { ErrorCode, type Refusal, refusal } from "../../schema/wire/ErrorCode.ts"
import { abortUnasked } from "./end.ts"
import {
  type Claim,
  CONCURRENT,
  EPOCH_MAX,
  FENCED,
  idAndEpochOf,
  isAhead,
  isCurrent,
  isOneBehind,
  type ProducerIdAndEpoch,
  rotated
} from "./identity.ts"
import { ID_LENGTH_MAX, isDecided, type TransactionShard } from "./TransactionShard.ts"

/** A producer that only wants a new epoch names its own. A new one names -1. */
interface InitRequest extends Claim {
  readonly transactionTimeoutMs: number
}

const objection = (
  shard: TransactionShard,
  { transactionalId, transactionTimeoutMs }: InitRequest
): Refusal | undefined => {
  const { settings } = shard.world
  if (transactionalId.length > ID_LENGTH_MAX) {
    return refusal(ErrorCode.InvalidRequest, `A transactional id has ${ID_LENGTH_MAX} characters at most`)
  }
  if (transactionTimeoutMs <= 0 || transactionTimeoutMs > settings["transaction.max.timeout.ms"]) {
    return refusal(ErrorCode.InvalidTransactionTimeout, "Its timeout is not between 1 and transaction.max.timeout.ms")
  }
  const isFull = !shard.transactions.has(transactionalId)
    && shard.total(({ transactions }) => transactions.size) >= settings["transactional.id.max.count"]
  return isFull
    ? refusal(ErrorCode.PolicyViolation, "The broker has transactional.id.max.count ids already")
    : undefined
}

const unused = (producerId: number): Transaction => ({
  producerId,
  previousProducerId: -1,
  nextProducerId: -1,
  producerEpoch: -1,
  formerEpoch: -1,
  timeoutMs: 0,
  state: State.Empty,
  topics: [],
  updatedAtMs: -1,
  startedAtMs: -1,
  protocol: 0
})

/** `spareId` is a producer id that nobody has, for a transactional id that is new or out of epochs. */
export const initProducer = (
  shard: TransactionShard,
  request: InitRequest,
  spareId: number
): ProducerIdAndEpoch | Refusal => {
  const refused = objection(shard, request)
  if (refused !== undefined) return refused
  const { transactionalId, transactionTimeoutMs: timeoutMs } = request
  const known = shard.transactions.get(transactionalId)
  const isHolder = known !== undefined && request.producerId !== -1
  const isRetry = isHolder && isOneBehind(known, request)
  if (isHolder && isAhead(known, request)) return CONCURRENT
  if (isHolder && !isRetry && !isCurrent(known, request)) return FENCED
  if (known !== undefined && isDecided(known)) return CONCURRENT
  // A late copy of a request that was answered must not undo what the producer has done since.
  if (isRetry && known.producerEpoch <= EPOCH_MAX) return idAndEpochOf(known)
  if (known?.state === State.Ongoing) {
    abortUnasked(shard, transactionalId, known, isHolder)
    return CONCURRENT
  }

  const before = known ?? unused(spareId)
  const raised = { ...before, producerEpoch: before.producerEpoch + 1 }
  const after = raised.producerEpoch > EPOCH_MAX ? rotated(before, spareId) : raised
  const formerEpoch = isHolder ? request.producerEpoch : -1
  shard.record(transactionalId, { ...after, formerEpoch, timeoutMs, state: State.Empty, startedAtMs: -1 })
  return idAndEpochOf(after)
}
