/** A client that asks for one small thing gets past those that ask for much. It shows in the order of events. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { closeSync, openSync, statSync } from "node:fs"
import { join } from "node:path"
import { BULK_ROUND_MAX } from "../../src/network/Forwarder.ts"
import { makeOutbox } from "../../src/network/Outbox.ts"
import { Outflow, TURN_BYTES_MAX } from "../../src/network/Outflow.ts"
import { Framing } from "../../src/network/state/frameResponses.ts"
import makeKafkaProtocol from "../../src/requests/kafkaProtocol.ts"
import { beginResponse, encodeResponse } from "../../src/schema/messages/envelope.ts"
import { Metadata } from "../../src/schema/messages/topics.ts"
import { noResponses } from "../../src/schema/network/Mail.ts"
import { range, temporaryFolder } from "../log/support.ts"
import { startBroker, until } from "../support/broker.ts"
import { framed } from "../support/FrameSocket.ts"
import { startTiny } from "./tinyServer.ts"

const CROWD = 40

it.effect.each([
  { workers: 0, who: "pipeline", lines: Array(5).fill("echo crowd"), aheadMax: 2 * BULK_ROUND_MAX.runs },
  { workers: 1, who: "pipeline", lines: Array(5).fill("echo crowd"), aheadMax: 2 * BULK_ROUND_MAX.runs },
  { workers: 0, who: "send wide requests", lines: [`echo crowd ${"x".repeat(40_000)}`], aheadMax: 1 }
])(
  "a request passes clients that $who, with $workers workers",
  ({ aheadMax, lines, workers }) =>
    Effect.gen(function*() {
      const { catchUp, connect, release, seen, untilStats } = yield* startTiny({ workers, handlers: 1 })
      const [holder, healthy, ...crowd] = yield* Effect.replicateEffect(connect, 2 + CROWD)
      const untilMuted = (count) => untilStats(({ mutedConnections }) => mutedConnections >= count)
      holder.send("hold handler")
      yield* until(() => seen.routed.length === 1)
      for (const client of crowd) client.send(...lines)
      yield* untilMuted(1 + CROWD)
      healthy.send("echo healthy")
      yield* Effect.andThen(untilMuted(2 + CROWD), catchUp)

      yield* release("handler")
      yield* until(() => seen.routed.length === 2 + CROWD * lines.length)
      expect(seen.routed.indexOf("echo healthy") - 1).toBeLessThanOrEqual(aheadMax)
    })
)

it.effect.each([0, 1])(
  "work that a client leaves behind holds up nobody, with %i workers",
  (workers) =>
    Effect.gen(function*() {
      const { connect, release, seen, stats, untilStats } = yield* startTiny({ workers })
      const [leaver, healthy] = yield* Effect.replicateEffect(connect, 2)
      yield* Effect.addFinalizer(() => release("stubborn"))
      leaver.send("park stubborn")
      yield* until(() => seen.routed.length === 1)
      leaver.socket.resetAndDestroy()
      yield* untilStats(({ connections }) => connections === 1)
      expect(yield* healthy.ask("echo served")).toBe("served")
      expect((yield* stats).handlers.parkedRuns).toBe(1)
    })
)

it.effect("a response gives way, though all of it would be taken at once", () =>
  Effect.gen(function*() {
    const path = join(yield* temporaryFolder, "sink")
    const fd = yield* Effect.acquireRelease(
      Effect.sync(() => openSync(path, "w")),
      (fd) => Effect.sync(() => closeSync(fd))
    )
    const outflow = new Outflow([Buffer.alloc(2.5 * TURN_BYTES_MAX)])
    const turns = []
    const pump = () =>
      turns.push([outflow.pump({ writable: true, writableLength: 0 }, fd, pump), statSync(path).size / TURN_BYTES_MAX])
    pump()
    yield* until(() => turns.at(-1)[0])
    expect(turns).toEqual([[false, 1], [false, 2], [true, 2.5]])
  }))

const partitionsOf = (count) =>
  range(count).map((partitionIndex) => ({ partitionIndex, leaderId: 1, replicaNodes: range(12), isrNodes: [1] }))

const metadataOf = (topics, version = 12) => ({
  apiKey: Metadata.key,
  version,
  correlationId: 7,
  body: { brokers: [], topics: topics.map((count, index) => ({ name: `t${index}`, partitions: partitionsOf(count) })) }
})

it.each([
  ["many topics", metadataOf(Array(10_000).fill(1))],
  ["one wide topic among few", metadataOf([1, 15_000, 2], 4)],
  ["wide topics among many", metadataOf(range(30).map((index) => index % 7 === 0 ? 3000 : index))]
])("a response of %s is encoded in short steps, to the same bytes", (_, response) => {
  const whole = framed(Buffer.concat(encodeResponse(response)))
  const framing = new Framing(beginResponse, [response, response])
  for (let isDone = false, before = 0; !isDone; before = framing.slices.length) {
    isDone = framing.advance(1)
    expect(Buffer.concat(framing.slices.slice(before)).length).toBeLessThan(whole.length / 4)
  }
  expect(Buffer.concat(framing.slices).equals(Buffer.concat([whole, whole]))).toBe(true)
})

it.effect("smaller responses overtake a wide one, and one that is broken or unwanted still gets its answer", () =>
  Effect.gen(function*() {
    const posted = []
    const { asBytes } = makeKafkaProtocol({ expandedBytesMax: 0 })
    const outbox = makeOutbox((mails) => posted.push(...mails), asBytes, (connectionId) => connectionId !== "gone")
    const broken = metadataOf([5000])
    broken.body.topics[0].partitions[4999].leaderId = 2 ** 40
    const responses = {
      wide: metadataOf([30_000]),
      gone: metadataOf([5000]),
      broken,
      small: metadataOf([1]),
      medium: metadataOf([1000])
    }
    yield* Effect.forkScoped(outbox.loop)
    outbox.post(Object.entries(responses).map(([id, response]) => ({ ...noResponses(id), responses: [response] })))
    yield* until(() => posted.length === 5)

    expect(posted.map(({ closeReason, connectionId, framed = [] }) => [connectionId, framed.length > 0, closeReason]))
      .toEqual([
        ["small", true, undefined],
        ["medium", true, undefined],
        ["broken", false, expect.stringContaining("could not be encoded")],
        ["gone", false, undefined],
        ["wide", true, undefined]
      ])
  }))

it.live("a wide response crosses to a worker whole, and in its order", () =>
  Effect.gen(function*() {
    const { client } = yield* startBroker({ "num.network.threads": 1 })
    const asked = [range(5000).map((index) => `${index}`.padEnd(100, "x")), ["small"]]
    const sends = asked.map((names) =>
      client.send(Metadata, { topics: names.map((name) => ({ name })), allowAutoTopicCreation: false })
    )
    const answers = yield* Effect.promise(() => Promise.all(sends))
    expect(answers.map(({ topics }) => topics.map(({ name }) => name))).toEqual(asked)
  }))
