/** Hosts that use only the built package's entry. interop/package.test.ts compiles them against the tarball. */
import { describe, expect, it, vi } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { Broker, Layers, Router, TestBroker } from "effect-broker/effect"
import { onTestFinished } from "vitest"
import { OwnHandler } from "../../examples/effect/own-handler.ts"
import { OwnStorage } from "../../examples/effect/own-store.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { storageContract } from "../log/contract.ts"
import { start } from "../log/support.ts"
import { openClient } from "../support/WireClient.ts"
import { portOf } from "./support.ts"

const printedBy = async (program: () => Promise<unknown>) => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {})
  onTestFinished(() => log.mockRestore())
  await program()
  return log.mock.calls.map((words) => words.join(" "))
}

it("runs a host that was written for the first release, and rebuilds every part", async () => {
  expect(await printedBy(() => import("../../interop/package/released.ts")))
    .toContain("tea BrokerError acceptor,catalog,cluster,handler,log,processor")
})

it("serves KafkaJS on a Handler and a store of the host's own", async () => {
  expect((await printedBy(() => import("../../examples/effect/own-parts.ts"))).slice(-2)).toEqual(["0: tea", "1: rice"])
})

describe("the example's store", () => storageContract(it.effect, start(OwnStorage)))

it.effect.each([["the standard", Layers.handler], ["the example's", OwnHandler]])(
  "%s Handler runs on a wrapped Router, whose defect costs one connection",
  ([, inner]) =>
    Effect.gen(function*() {
      let routed = 0
      const breaksOnce = Layer.effect(
        Router,
        Router.useSync((router) => ({
          route: (...args) => routed++ === 0 ? Effect.die("broken") : router.route(...args)
        }))
      )
      const handler = Layer.provide(inner, breaksOnce)
      const services = yield* Layer.build(Broker.layerTest({ topics: { t: {} }, layers: { handler } }))
      const connect = openClient(portOf(Context.get(services, TestBroker)))
      const [first, second] = [yield* connect, yield* connect]
      yield* Effect.promise(async () => {
        await expect(first.send(Metadata, { topics: [] })).rejects.toThrow()
        expect(await second.send(Metadata, { topics: [{ name: "t" }] })).toMatchObject({ topics: [{ errorCode: 0 }] })
      })
    })
)
