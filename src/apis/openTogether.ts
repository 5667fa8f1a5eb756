import * as Effect from "effect/Effect"
import type { Refusal } from "../schema/wire/Refusal.ts"
import type { Partition } from "../services/log/Topics.ts"
import { isRefusal } from "./findPartition.ts"

const OPENED_AT_ONCE_MAX = 256

/** In a cluster, replays that are under way together share their statements, their downloads and their timeouts. */
export const openTogether = (partitions: ReadonlyArray<Partition | Refusal>): Effect.Effect<void> => {
  const ledgers = partitions.flatMap((each) =>
    isRefusal(each) || each.openedLedger !== undefined ? [] : [Effect.ignore(each.ledger)]
  )
  return ledgers.length < 2 ? Effect.void : Effect.all(ledgers, { concurrency: OPENED_AT_ONCE_MAX, discard: true })
}
