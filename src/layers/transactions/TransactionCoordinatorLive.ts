/** The transaction coordinator, kept in `__transaction_state`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { TransactionShard } from "../../core/transactions/TransactionShard.ts"
import { makeRationedLog } from "../../fibers/rationedLog.ts"
import { transactionMachine } from "../../fibers/transactions/transactionMachine.ts"
import type { Cluster } from "../../services/cluster/Cluster.ts"
import type { Catalog } from "../../services/log/Catalog.ts"
import type { LogStore } from "../../services/log/LogStore.ts"
import type { Topics } from "../../services/log/Topics.ts"
import { Settings } from "../../services/Settings.ts"
import { Supervision } from "../../services/Supervision.ts"
import { Markers } from "../../services/transactions/Markers.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { makeShards } from "../coordinators/makeShards.ts"
import { makeProducerIds } from "./producerIds.ts"

/** How long an answer waits for markers. After that it goes out as it is, and a client that was too early asks again. */
export const MARKER_WAIT_MS_MAX = 1000

const make = Effect.gen(function*() {
  const [settings, markers, { supervise }] = yield* Effect.all([Settings, Markers, Supervision])
  const finishing = new Map<string, Deferred.Deferred<void>>()
  const world = {
    get settings() {
      return settings.current
    },
    shards: new Set<TransactionShard>()
  }
  const shards = yield* makeShards(
    transactionMachine({ world, markers, supervise, warn: yield* makeRationedLog, finishing })
  )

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

type Needs = Cluster | Markers | Topics | LogStore | Catalog | Settings | Supervision

export const TransactionCoordinatorLive: Layer.Layer<TransactionCoordinator, never, Needs> = Layer.effect(
  TransactionCoordinator,
  make
)
