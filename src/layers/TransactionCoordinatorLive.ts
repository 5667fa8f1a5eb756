/** The transaction coordinator, kept in `__transaction_state`, and the Markers by which it ends transactions. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import { makeShards } from "../coordinators/shards.ts"
import { shardLoop } from "../fibers/shardLoop.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { Catalog, whileStale } from "../services/Catalog.ts"
import type { Cluster, Peers } from "../services/Cluster.ts"
import { type GroupCoordinator, Markers, TransactionCoordinator } from "../services/coordinators.ts"
import type { LogStore } from "../services/LogStore.ts"
import { Settings } from "../services/Settings.ts"
import type { Supervision } from "../services/Supervision.ts"
import type { Topics } from "../services/Topics.ts"
import { makeMarkers } from "../transactions/markers.ts"
import type { TransactionShard } from "../transactions/state/TransactionShard.ts"
import { makeTransactionMachine } from "../transactions/transactionMachine.ts"

const BLOCK_IDS = 1000
/** How long an answer waits for markers. After that it goes out as it is, and a client that was too early asks again. */
export const MARKER_WAIT_MS_MAX = 1000

/** Hands out producer ids. They are reserved in blocks, so that most need no sync. A restart skips what is left of one. */
export const makeProducerIds: Effect.Effect<Effect.Effect<number, Refusal>, never, Catalog> = Effect.gen(function*() {
  const catalog = yield* Catalog
  const oneAtATime = yield* Semaphore.make(1)
  let nextId = 0
  let blockEnd = 0

  return Effect.gen(function*() {
    if (nextId === blockEnd) {
      const from = catalog.producerIdsReserved
      yield* catalog.commit([{ _tag: "ReserveProducerIds", upTo: from + BLOCK_IDS }])
      nextId = from
      blockEnd = from + BLOCK_IDS
    }
    return nextId++
  }).pipe(
    whileStale,
    Effect.uninterruptible,
    (reserve) => oneAtATime.withPermit(reserve),
    // Producers retry this code, which suits a full disk.
    Effect.mapError(({ message }) => refusal(ErrorCode.CoordinatorLoadInProgress, message))
  )
})

const make = Effect.gen(function*() {
  const settings = yield* Settings
  const finishing = new Map<string, Deferred.Deferred<void>>()
  const world = {
    get settings() {
      return settings.current
    },
    shards: new Set<TransactionShard>()
  }
  const shards = yield* makeShards(yield* makeTransactionMachine(world, finishing), shardLoop)

  const decide: TransactionCoordinator["Service"]["decide"] = Effect.fnUntraced(function*(id, decision, wasTooEarly) {
    const once = Effect.flatMap(
      shards.submit<ReturnType<typeof decision>>(shards.shardOf(id), (shard, reply) => reply(decision(shard))),
      ({ answer }) => answer
    )
    const answer = yield* once
    const marked = finishing.get(id)
    if (marked !== undefined) yield* Effect.timeoutOption(Deferred.await(marked), MARKER_WAIT_MS_MAX)
    return wasTooEarly(answer) ? yield* once : answer
  })

  return TransactionCoordinator.of({
    prepare: shards.prepare,
    leaderOf: shards.leaderOf,
    ledHere: shards.ledHere,
    shardOf: shards.shardOf,
    submit: shards.submit,
    decide,
    newProducerId: yield* makeProducerIds
  })
})

export const MarkersLive: Layer.Layer<Markers, never, Topics | Cluster | Peers | GroupCoordinator> = Layer.effect(
  Markers,
  makeMarkers
)

type Needs = Cluster | Markers | Topics | LogStore | Catalog | Settings | Supervision

export const TransactionCoordinatorLive: Layer.Layer<TransactionCoordinator, never, Needs> = Layer.effect(
  TransactionCoordinator,
  make
)
