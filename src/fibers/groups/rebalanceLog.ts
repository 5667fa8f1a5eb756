/** Says why groups rebalance. It has a ration of its own, so that a restless group crowds out no warning. */
import * as Effect from "effect/Effect"
import type { Rebalance } from "../../core/groups/Shard.ts"
import { quoted } from "../../schema/settings/SettingError.ts"
import { rationedLog } from "../rationedLog.ts"

/** In each window of the rationed log. A deployment moves many groups at once. */
export const REBALANCE_LINES_MAX = 100

export const makeRebalanceLog: Effect.Effect<(rebalance: Rebalance) => Effect.Effect<void>> = Effect.map(
  rationedLog({ write: Effect.logInfo, linesMax: REBALANCE_LINES_MAX, noun: "rebalances" }),
  (log) => ({ groupId, reason }) =>
    Effect.annotateLogs(log(`Group ${quoted(groupId)} rebalances: ${reason}`), { event: "rebalance", group: groupId })
)
