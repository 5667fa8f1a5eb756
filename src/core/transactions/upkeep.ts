/** What happens to a shard with no request: a transaction times out, an id expires, a write fails. */
import { abortUnasked } from "./end.ts"
import { type Change, isUnfinished, SWEEP_GAP_MS_MAX, type TransactionShard } from "./TransactionShard.ts"

/** A sweep looks at every id, so ids that expire close together go together. */
const SWEEP_GAP_MS = 10_000
const REST_MS = 1000
/** Of more, the rest stay due. */
const AT_ONCE_MAX = { aborts: 16, expiries: 128 }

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
