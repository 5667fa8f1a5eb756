/** Retention, compaction and the expiry of producers, on whichever LogStore is provided, each in a loop of its own. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { upkeepLoop } from "../fibers/upkeepLoop.ts"
import { compaction, producerExpiry, retention } from "../log/chores.ts"
import type { BatchWork } from "../services/BatchWork.ts"
import type { Cluster } from "../services/Cluster.ts"
import type { LogStore } from "../services/LogStore.ts"
import type { Settings } from "../services/Settings.ts"
import { Supervision } from "../services/Supervision.ts"
import type { Topics } from "../services/Topics.ts"

type Needs = Topics | Cluster | LogStore | BatchWork | Settings | Supervision

export const LogUpkeep: Layer.Layer<never, never, Needs> = Layer.effectDiscard(
  Effect.gen(function*() {
    const { supervise } = yield* Supervision
    yield* supervise("retention", upkeepLoop(yield* retention))
    yield* supervise("compaction", upkeepLoop(yield* compaction))
    yield* supervise("producer expiry", upkeepLoop(yield* producerExpiry))
  })
)
