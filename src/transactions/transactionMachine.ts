/**
 * All that the transaction coordinator does which is not pure. It gives `shardLoop` the state machine in `state/` to
 * run, and once a transaction is decided it writes the markers and records that it is complete.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import type { Machine } from "../coordinators/Machine.ts"
import { type ShardLog, storeRecords } from "../coordinators/shardLog.ts"
import { makeRationedLog } from "../runtime/rationedLog.ts"
import { transactionsTopic } from "../schema/internalTopics.ts"
import type { Marker } from "../schema/records/marker.ts"
import { decodeTransactionRecord, encodeTransactionRecord, type Transaction } from "../schema/TransactionRecord.ts"
import { ErrorCode, errorName } from "../schema/wire/ErrorCode.ts"
import { Markers, type TopicPartitions } from "../services/coordinators.ts"
import { Supervision } from "../services/Supervision.ts"
import { advance, complete, markerOf, nextDeadline, rollBack } from "./state/end.ts"
import { TransactionShard, type World } from "./state/TransactionShard.ts"

const FIRST_PAUSE_MS = 50
const PAUSE_MS_MAX = 1000
/** After about ten seconds. Sooner is a leader that moves. */
const WARN_AT_ATTEMPT = 15

const patiently = Schedule.min([Schedule.exponential(FIRST_PAUSE_MS), Schedule.spaced(PAUSE_MS_MAX)])

/** After these no marker is needed: the topic is gone or takes none, or the producer has moved on there. */
const SETTLED: ReadonlySet<ErrorCode> = new Set([
  ErrorCode.None,
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.InvalidTopic,
  ErrorCode.InvalidProducerEpoch
])

/**
 * Writes one decided transaction's markers. It never gives up: if its shard is dropped, the next load starts it again.
 */
const writeMarkers = (
  markers: Markers["Service"],
  marker: Marker,
  topics: ReadonlyArray<TopicPartitions>,
  warn: (obstacle: string) => Effect.Effect<void>
): Effect.Effect<unknown> =>
  Effect.suspend(() => {
    let left = topics
    let attempts = 0
    const attempt = Effect.gen(function*() {
      const failed = (yield* markers.send(marker, left))
        .map(({ name, partitions }) => ({
          name,
          partitions: partitions.filter(({ errorCode }) => !SETTLED.has(errorCode))
        }))
        .filter(({ partitions }) => partitions.length > 0)
      left = failed.map(({ name, partitions }) => ({ name, partitions: partitions.map((each) => each.partitionIndex) }))
      if (failed.length === 0 || ++attempts !== WARN_AT_ATTEMPT) return
      const [{ name, partitions: [{ errorCode, partitionIndex }] }] = failed
      yield* warn(`${name}-${partitionIndex} answers its marker with ${errorName(errorCode)}`)
    })
    return Effect.repeat(attempt, { schedule: patiently, while: () => left.length > 0 })
  })

const storeChanges = Effect.fnUntraced(function*(shard: TransactionShard, log: ShardLog) {
  const changes = shard.takeChanges()
  const { count, refused } = yield* storeRecords(log, changes, encodeTransactionRecord, shard.timestamp)
  if (refused !== undefined) rollBack(shard, changes.slice(count))
  return refused
})

/**
 * `finishing` has each transactional id while its markers are being written, with a Deferred that completes when the
 * shard is about to hear that they are.
 */
export const makeTransactionMachine = Effect.fnUntraced(function*(
  world: World & { readonly shards: Set<TransactionShard> },
  finishing: Map<string, Deferred.Deferred<void>>
): Effect.fn.Return<Machine<TransactionShard>, never, Markers | Supervision> {
  const [markers, { supervise }, warn] = yield* Effect.all([Markers, Supervision, makeRationedLog])

  const load: Machine<TransactionShard>["load"] = Effect.fnUntraced(function*({ inbox, log, times }) {
    const lifetime = yield* Scope.Scope
    const shard = Object.assign(new TransactionShard(world), times())
    yield* log.load((bytes) => {
      const record = decodeTransactionRecord(bytes)
      if (record !== undefined) shard.apply(record)
    })
    yield* Effect.acquireRelease(
      Effect.sync(() => world.shards.add(shard)),
      () => Effect.sync(() => world.shards.delete(shard))
    )
    /** A completion that is taken back makes its transaction decided anew, and its markers must not be written twice at once. */
    const started = new WeakSet<Transaction>()

    const tell = (transactionalId: string, event: string, predicate: string): Effect.Effect<void> =>
      Effect.annotateLogs(warn(`The transaction of ${JSON.stringify(transactionalId)} ${predicate}`), {
        event,
        transactionalId
      })

    const finish = (id: string, decided: Transaction): Effect.Effect<void> => {
      const marked = Deferred.makeUnsafe<void>()
      const announce = (): void => {
        if (finishing.get(id) === marked) finishing.delete(id)
        Deferred.doneUnsafe(marked, Effect.void)
      }
      const record = Effect.suspend(() => {
        const ticket = inbox.submit<void>((current, reply) => reply(complete(current, id, decided)))
        announce()
        return ticket.answer
      })
      started.add(decided)
      finishing.set(id, marked)
      return supervise(
        "transaction markers",
        writeMarkers(
          markers,
          markerOf(decided, log.leaderEpoch),
          decided.topics,
          (obstacle) => tell(id, "transaction_stuck", `is decided and cannot be completed: ${obstacle}`)
        ).pipe(
          Effect.andThen(Effect.retry(record, patiently)),
          Effect.ensuring(Effect.sync(announce))
        )
      ).pipe(Scope.provide(lifetime))
    }

    return {
      shard,
      advance: (due) => advance(shard, due),
      decide: (decision) => decision(shard),
      store: Effect.suspend(() => shard.hasChanges ? storeChanges(shard, log) : Effect.undefined),
      nextDeadline: () => nextDeadline(shard),
      afterRound: Effect.fnUntraced(function*(isStored) {
        for (const [id, decided] of shard.takeDecided()) if (!started.has(decided)) yield* finish(id, decided)
        const timedOut = shard.timedOut.splice(0)
        if (isStored) {
          for (const id of timedOut) {
            yield* tell(id, "transaction_timed_out", "timed out, and is aborted")
          }
        }
      })
    }
  })

  return { subject: "Transactions", topic: () => transactionsTopic(world.settings), isEager: true, load }
})
