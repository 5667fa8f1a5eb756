/**
 * How a transaction ends, because its producer asks or because it times out, and how an idle transactional id expires.
 *
 * A transaction ends in two records. The first decides it, for good: from then on its markers are written, again after
 * any crash, until the second says that every partition has one.
 */
import type { Marker } from "../../schema/records/marker.ts"
import { KIP_890, State, type Transaction } from "../../schema/TransactionRecord.ts"
import { ErrorCode, type Refusal, refusal } from "../../schema/wire/ErrorCode.ts"
import {
  type Claim,
  CONCURRENT,
  EPOCH_MAX,
  FENCED,
  idAndEpochOf,
  isCurrent,
  isOneBehind,
  lookUp,
  type ProducerIdAndEpoch,
  rotated
} from "./identity.ts"
import { type Change, isDecided, isUnfinished, SWEEP_GAP_MS_MAX, type TransactionShard } from "./TransactionShard.ts"

/** A sweep looks at every id, so ids that expire close together go together. */
const SWEEP_GAP_MS = 10_000
const REST_MS = 1000
/** Of more, the rest stay due. */
const AT_ONCE_MAX = { aborts: 16, expiries: 128 }

interface EndRequest extends Claim {
  readonly committed: boolean
  /** As KIP-890 has it. A late request of this transaction then cannot be taken for one of the next. */
  readonly raisesEpoch: boolean
}

const WRONG_STATE = refusal(ErrorCode.InvalidTxnState, "No transaction is open, or it has ended the other way")

const isCommit = ({ state }: Transaction): boolean => state === State.PrepareCommit || state === State.CompleteCommit

const atNextEpoch = (transaction: Transaction): Transaction => ({
  ...transaction,
  producerEpoch: transaction.producerEpoch + 1,
  formerEpoch: transaction.producerEpoch,
  protocol: KIP_890
})

/** For a timeout, or for InitProducerId. The new epoch stops what is still on its way. */
export const abortUnasked = (
  shard: TransactionShard,
  id: string,
  transaction: Transaction,
  holderMayResume: boolean
): void =>
  shard.record(id, {
    ...atNextEpoch(transaction),
    state: State.PrepareAbort,
    ...!holderMayResume && { formerEpoch: -1 }
  })

/** Answers a request for an outcome that the transaction already has. */
const repeat = (
  shard: TransactionShard,
  request: EndRequest,
  known: Transaction,
  spareId: number
): ProducerIdAndEpoch | Refusal => {
  if (known.state === State.Empty || isCommit(known) !== request.committed) return WRONG_STATE
  if (isDecided(known)) return CONCURRENT
  if (known.producerEpoch <= EPOCH_MAX) return idAndEpochOf(known)
  const renewed = rotated(known, spareId)
  shard.record(request.transactionalId, renewed)
  return idAndEpochOf(renewed)
}

/** Yields what the producer goes on as. `spareId` is a producer id that nobody has, and is needed only at `EPOCH_MAX`. */
export const endTransaction = (
  shard: TransactionShard,
  request: EndRequest,
  spareId: number
): ProducerIdAndEpoch | Refusal => {
  const { committed, raisesEpoch, transactionalId } = request
  const known = lookUp(shard, request)
  if ("errorCode" in known) return known
  const isOngoing = known.state === State.Ongoing
  const state = committed ? State.PrepareCommit : State.PrepareAbort

  if (!isCurrent(known, request)) {
    const isRetry = raisesEpoch && isOneBehind(known, request) && !isOngoing && known.state !== State.Empty
    return isRetry ? repeat(shard, request, known, spareId) : FENCED
  }
  if (!raisesEpoch) {
    if (!isOngoing) return repeat(shard, request, known, spareId)
    shard.record(transactionalId, { ...known, state, protocol: 0 })
    return idAndEpochOf(known)
  }
  if (isDecided(known)) return CONCURRENT
  // A producer cannot know whether a batch that failed had begun its transaction, so it may abort where none is open.
  if (!isOngoing && committed) return WRONG_STATE
  const nextProducerId = known.producerEpoch === EPOCH_MAX ? spareId : -1
  const startedAtMs = isOngoing ? known.startedAtMs : shard.timestamp
  const decided = { ...atNextEpoch(known), state, nextProducerId, startedAtMs }
  shard.record(transactionalId, decided)
  return idAndEpochOf(nextProducerId === -1 ? decided : rotated(decided, nextProducerId))
}

export const markerOf = (decided: Transaction, coordinatorEpoch: number): Marker => ({
  ...idAndEpochOf(decided),
  committed: isCommit(decided),
  raisesEpoch: decided.protocol >= KIP_890,
  coordinatorEpoch
})

/** Follows the commit of the last marker. */
export const complete = (shard: TransactionShard, id: string, decided: Transaction): void => {
  if (shard.transactions.get(id) !== decided) return
  shard.record(id, {
    ...decided.nextProducerId === -1 ? decided : rotated(decided, decided.nextProducerId),
    state: isCommit(decided) ? State.CompleteCommit : State.CompleteAbort,
    topics: []
  })
}

export const nextDeadline = ({ firstDeadline, restsUntil, sweepAt }: TransactionShard): number =>
  Math.max(restsUntil, Math.min(firstDeadline, sweepAt))

const abortTimedOut = (shard: TransactionShard, due: number): void => {
  shard.firstDeadline = Infinity
  let count = 0
  for (const [id, deadline] of shard.deadlines) {
    if (deadline > due || count++ >= AT_ONCE_MAX.aborts) shard.firstDeadline = Math.min(shard.firstDeadline, deadline)
    else {
      abortUnasked(shard, id, shard.transactions.get(id)!, true)
      shard.timedOut.push(id)
    }
  }
}

/** Forgets each id that has been idle for `transactional.id.expiration.ms`. */
export const expireIds = (shard: TransactionShard): void => {
  const expirationMs = shard.world.settings["transactional.id.expiration.ms"]
  let firstLeftMs = Infinity
  let count = 0
  for (const [id, transaction] of shard.transactions) {
    // Its next record plans another sweep.
    if (isUnfinished(transaction)) continue
    const leftMs = transaction.updatedAtMs + expirationMs - shard.timestamp
    if (leftMs > 0) firstLeftMs = Math.min(firstLeftMs, leftMs, SWEEP_GAP_MS_MAX)
    else if (count++ < AT_ONCE_MAX.expiries) shard.record(id, null)
    else return void (shard.sweepAt = Math.min(shard.sweepAt, shard.now))
  }
  shard.sweepAt = shard.now + Math.max(firstLeftMs, SWEEP_GAP_MS)
}

/** Acts on the deadlines up to `due`, which may lag the shard's time: a request is judged by when it arrived. */
export const advance = (shard: TransactionShard, due: number): void => {
  if (due < shard.restsUntil) return
  if (shard.firstDeadline <= due) abortTimedOut(shard, due)
  if (shard.sweepAt <= due) expireIds(shard)
}

/** Takes back changes that could not be stored, which must be the latest. */
export const rollBack = (shard: TransactionShard, changes: ReadonlyArray<Change>): void => {
  for (const { undo } of changes.toReversed()) shard.apply(undo)
  shard.restsUntil = shard.now + REST_MS
}
