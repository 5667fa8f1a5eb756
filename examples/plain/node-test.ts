/** Under node:test. `await using` closes the broker when the test ends. */
import { startBroker } from "effect-broker"
import assert from "node:assert/strict"
import { test } from "node:test"
import { startPayments } from "./payments.js"

await test("catches up with payments that were made before it started", async () => {
  await using broker = await startBroker()
  await broker.seed("payments", [`{"id":"p1","cents":100}`, `{"id":"p2","cents":250}`])
  await broker.restart()

  const payments = await startPayments([broker.bootstrap])
  await broker.waitForNoLag("ledger").finally(payments.stop)
  assert.equal(payments.balance(), 350)
})
