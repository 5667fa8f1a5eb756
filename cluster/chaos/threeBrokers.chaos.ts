/** `npm run chaos:cluster`. CHAOS_ROUNDS says how often each fault strikes, and `-t` picks one kind of storage. */
import { expect, it } from "vitest"
import { runClusterChaos } from "./runClusterChaos.ts"

const rounds = Number(process.env.CHAOS_ROUNDS ?? 5)
if (!Number.isInteger(rounds) || rounds < 1) throw new Error("CHAOS_ROUNDS must be a whole number from 1 up")

it.for([["PostgreSQL alone", false], ["an object store", true]])(
  "on %s, nothing is lost or repeated, and writes resume in time",
  { timeout: (15 + 10 * rounds) * 60_000 },
  async ([, hasObjects]) => {
    const outcomes = await runClusterChaos({ hasObjects, rounds })
    console.table(outcomes.map(({ name, pauseMsMax = "", pausesMs }) => ({
      "fault": name,
      "median pause, ms": pausesMs.toSorted((a, b) => a - b)[pausesMs.length >> 1],
      "longest": Math.max(...pausesMs),
      "limit": pauseMsMax
    })))
    for (const { name, pauseMsMax = Infinity, pausesMs } of outcomes) {
      expect.soft(Math.max(...pausesMs), name).toBeLessThanOrEqual(pauseMsMax)
    }
  }
)
