/** `npm run chaos`. CHAOS_KILLS says how often the broker is killed. */
import { mkdtempSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFailed } from "vitest"
import { check, tally } from "../../test/simulation/checker/check.ts"
import { startBroker } from "../support/broker.ts"
import { killBroker, killBrokerAndWorker } from "./faults.ts"
import { brokerSettings, runChaos, TOPICS } from "./runChaos.ts"

const count = Number(process.env.CHAOS_KILLS ?? 100)
if (!Number.isInteger(count) || count < 1) throw new Error("CHAOS_KILLS must be a whole number from 1 up")

it(`transforms each record exactly once through ${count} kills`, { timeout: (15 + count) * 60_000 }, async () => {
  const history = await runChaos({
    brokers: [await startBroker({ overrides: brokerSettings })],
    faults: [killBroker, killBrokerAndWorker],
    count,
    onFault: (number, name) => console.log(`${number} of ${count}: ${name}`)
  })
  onTestFailed(() => {
    const file = join(mkdtempSync(join(tmpdir(), "effect-broker-chaos-")), "history.jsonl")
    writeFileSync(file, history.map((event) => `${JSON.stringify(event)}\n`).join(""))
    console.log(`The history is in ${file}`)
  })

  const [input, ...later] = TOPICS.map((topic) =>
    history.filter(({ finalEnd, partition }) => finalEnd !== undefined && partition.startsWith(topic))
      .reduce((sum, { records }) => sum + records.length, 0)
  )
  console.log({ ...tally(history), throughThePipeline: later.at(-1) })
  expect(check(history).slice(0, 20)).toEqual([])
  expect(later).toEqual([input, input])
})
