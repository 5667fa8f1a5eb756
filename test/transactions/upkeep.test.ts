import { expect, it } from "@effect/vitest"
import { defaultBrokerSettings } from "../../src/schema/settings/BrokerSettings.ts"
import { State } from "../../src/schema/TransactionRecord.ts"
import { advance, nextDeadline } from "../../src/transactions/state/end.ts"
import { TransactionShard } from "../../src/transactions/state/TransactionShard.ts"
import { range } from "../log/support.ts"

const HOUR_MS = 3_600_000

it("ids expire within an hour of the date being set past their time, a few in each round", () => {
  const shard = new TransactionShard({ settings: defaultBrokerSettings, shards: new Set() })
  for (const index of range(1000)) shard.record(`id-${index}`, { state: State.Empty, topics: [] })
  const wake = () => advance(shard, shard.now = nextDeadline(shard))
  wake()
  shard.timestamp += 8 * 24 * HOUR_MS
  wake()
  expect(shard.transactions.size).toBeGreaterThan(500)
  while (shard.transactions.size > 0) wake()
  expect(shard.now).toBe(2 * HOUR_MS)
  expect(nextDeadline(shard)).toBe(Infinity)
})
