/** The built entry, as those without Effect get it. */
import { startBroker } from "effect-broker"
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it, onTestFinished, vi } from "vitest"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { WireGroup } from "../groups/WireGroup.ts"
import { WireClient } from "../support/WireClient.ts"
import { portOf, scratchFolder } from "./support.ts"

const start = async (options?) => {
  const broker = await startBroker(options)
  onTestFinished(broker.close)
  return broker
}

const connect = async (broker) => {
  const client = await WireClient.open(portOf(broker))
  onTestFinished(() => client.close())
  return client
}

it("reads back what it was seeded with, and waits for what is to come", async () => {
  const broker = await start({ topics: { t: { partitions: 2 } } })
  const reading = broker.read("t", { count: 2 })
  await broker.seed("t", [{ key: "k", value: "é", headers: { h: "1", n: null }, partition: 1, timestamp: 5 }])
  await broker.seed("t", [{ value: Uint8Array.of(255), partition: 0 }])
  expect((await reading)[1])
    .toEqual({ partition: 1, offset: 0, timestamp: 5, key: "k", value: "é", headers: { h: "1", n: null } })
  expect((await broker.read("t", { encoding: "hex" })).map(({ value }) => value)).toEqual(["ff", "c3a9"])
})

it("says what was in the way when a wait runs out", async () => {
  const broker = await start()
  const now = { timeoutMs: 0 }
  await expect(broker.read("t", { count: 1, ...now })).rejects.toThrow("1 record(s) in t: there is no such topic")
  await expect(broker.waitForNoLag("g", now)).rejects.toThrow("there is no such group")
  await broker.seed("t", ["a", "b"])
  const group = new WireGroup(await connect(broker))
  const member = await group.joinAlone()
  await expect(broker.waitForStable("g", { members: 2, ...now })).rejects.toThrow("it is Stable, with 1 member(s)")
  await expect(broker.waitForNoLag("g", now)).rejects.toThrow("t-0 ends at 2, and it has committed nothing")
  await group.commit([1], member)
  await expect(broker.waitForNoLag("g", now)).rejects.toThrow("it has committed 1")
  await group.commit([2], member)
  await broker.waitForNoLag("g", now)
})

it("waits for a group of the newer protocol", async () => {
  const broker = await start({ topics: { t: {} } })
  const stable = broker.waitForStable("g", { members: 1 })
  expect(await new WireGroup(await connect(broker)).beat({ memberId: "m" })).toMatchObject({ errorCode: 0 })
  await stable
})

it("names a mistake in what it is given", async () => {
  await expect(startBroker({ prot: 1 })).rejects.toThrow("prot")
  await expect(startBroker({ settings: { "num.partition": 2 } })).rejects.toThrow("num.partitions")
  await expect(startBroker({ topics: { "a b": {} } })).rejects.toThrow("Cannot create the topic a b")
  const broker = await start({ topics: { t: {} } })
  await expect(broker.createTopic("t")).rejects.toThrow("exists already")
  await expect(broker.seed("t", [{ value: { id: 1 } }])).rejects.toThrow("a string, bytes or null")
  await expect(broker.read(undefined)).rejects.toThrow("Invalid topic")
  await expect(broker.waitForStable({ group: "g" })).rejects.toThrow("Invalid group")
  await expect(broker.skipTime("a week")).rejects.toThrow("8 days")
})

it("frees its port when it is disposed of, and stays closed", async () => {
  const broker = await startBroker()
  await broker[Symbol.asyncDispose]()
  await broker.close()
  await expect(broker.restart()).rejects.toThrow("has stopped")
  expect((await start({ port: portOf(broker) })).bootstrap).toBe(broker.bootstrap)
})

it("serves, and logs, under fake timers", async () => {
  vi.useFakeTimers({
    toFake: ["setTimeout", "clearTimeout", "setImmediate", "clearImmediate", "queueMicrotask", "hrtime"]
  })
  onTestFinished(() => void vi.useRealTimers())
  const lines = []
  const broker = await start({ log: (line) => lines.push(line) })
  const client = await connect(broker)
  const fault = await broker.inject({ drop: "before", delayMs: 5, skip: 1 })
  await client.send(Metadata, { topics: [] })
  await expect(client.send(Metadata, { topics: [] })).rejects.toThrow("closed")
  await broker.restart()
  expect(fault.hits).toBe(1)
  expect(lines.join()).toContain("an injected fault")
})

/** The script must also end by itself. */
const cycleBrokers = async (kind, count) => {
  const script = join(import.meta.dirname, "manyBrokers.js")
  const { stdout } = await promisify(execFile)(process.execPath, ["--expose-gc", script, kind, count, scratchFolder()])
  return JSON.parse(stdout)
}

it("leaves handles and memory flat over 200 brokers", async () => {
  const { after, before } = await cycleBrokers("test", 200)
  expect(after.handles).toEqual(before.handles)
  // Less than one broker's record. Node's own pool of buffers comes and goes in slabs.
  expect(after.bufferBytes - before.bufferBytes).toBeLessThan(256 * 1024)
  // The compiler is still adding code.
  expect(after.heapBytes - before.heapBytes).toBeLessThan(3 * 1024 * 1024)
})

it("leaves no thread, file or port of a broker that had them", async () => {
  const { after, before } = await cycleBrokers("full", 3)
  expect(after.handles).toEqual(before.handles)
})
