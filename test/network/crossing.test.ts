/** Frames cross to the main thread in shared memory, which must not be reused while it may still be read. */
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Layer, Queue, Scope } from "effect"
import { HandlerLive } from "../../src/layers/HandlerLive.ts"
import { SupervisionLive } from "../../src/layers/SupervisionLive.ts"
import { MainEnd, WorkerEnd } from "../../src/network/state/crossing.ts"
import { FramePool, POOL_BYTES } from "../../src/network/state/FramePool.ts"
import makeKafkaProtocol from "../../src/requests/kafkaProtocol.ts"
import { Produce } from "../../src/schema/messages/records.ts"
import { noResponses } from "../../src/schema/network/Mail.ts"
import { ErrorCode } from "../../src/schema/wire/ErrorCode.ts"
import { Handler } from "../../src/services/Handler.ts"
import { parked, Router } from "../../src/services/Router.ts"
import { batchOf, fetchOne, produce, produceRequest, resultOf, startWithTopic, valuesIn } from "../apis/requests.ts"
import { range } from "../log/support.ts"
import { requestFrame } from "../support/WireClient.ts"

it("gives out blocks that never overlap, and private buffers once they are used up", () => {
  const pool = new FramePool(new SharedArrayBuffer(POOL_BYTES))
  const blocks = []
  for (const bytes of [1, 3000, 40_000, 600_000]) {
    for (let block; pool.holds(block = pool.take(bytes, 0));) blocks.push(block)
    expect(pool.take(bytes, 7).length).toBe(bytes + 7)
  }
  expect(blocks.map(({ byteOffset }) => byteOffset).concat(POOL_BYTES))
    .toEqual([0, ...blocks.map(({ byteOffset, length }) => byteOffset + length)])
  pool.giveBack(blocks[5])
  expect(pool.take(100, 0)).toBe(blocks[5])
})

it("carries a request unchanged, and keeps its block until the answer", () => {
  const protocol = makeKafkaProtocol({ expandedBytesMax: 1000 })
  const memory = new SharedArrayBuffer(POOL_BYTES)
  const [worker, main] = [new WorkerEnd(protocol, memory), new MainEnd(protocol, memory)]
  const partitionData = [batchOf(["a"], { codec: "gzip" }), Uint8Array.of(1), batchOf(["b"])]
    .map((records, index) => ({ index, records }))
  const frame = requestFrame(Produce, { acks: 1, timeoutMs: 1, topicData: [{ name: "t", partitionData }] }, 9)
  const block = worker.frames.take(frame.length, 0)
  block.set(frame)
  const requests = [protocol.decode(block.subarray(4, frame.length)).success]
  const mail = { _tag: "Requests", connectionId: 7, requests, credits: 2, charge: { lane: 1, bytes: 9 } }

  worker.pack(mail, block)
  expect(main.unpack(structuredClone(worker.seal()[0]))).toEqual([mail])
  expect(worker.frames.take(1, 0)).not.toBe(block)
  worker.unpack(structuredClone(main.pack([noResponses(7)])))
  expect(worker.frames.take(1, 0)).toBe(block)
})

it.effect("answers a parked run whose connection has gone, so that its block comes back", () =>
  Effect.gen(function*() {
    const { register, submit } = yield* Handler
    const { processorId, responseQueue } = yield* register
    const scope = yield* Scope.make()
    yield* submit({ processorId, scope, mail: { _tag: "Requests", connectionId: 7, requests: [{}], credits: 1 } })
    expect(yield* Queue.take(responseQueue)).toEqual({ _tag: "Taken", credits: 1 })
    yield* Scope.close(scope, Exit.void)
    expect(yield* Queue.takeAll(responseQueue)).toEqual([noResponses(7)])
  }).pipe(Effect.provide(Layer.provide(HandlerLive({ handlers: 1, queuedRequestsMax: 1 }), [
    Layer.succeed(Router, { route: () => Effect.succeed(parked(Effect.never)) }),
    SupervisionLive
  ]))))

it.live("stores batches of every size whole, beside clients that reset in the middle of theirs", () =>
  Effect.gen(function*() {
    const settings = {
      "num.network.threads": 1,
      "message.max.bytes": 2 ** 22,
      "log.message.timestamp.type": "LogAppendTime"
    }
    const { client, connect, topic } = yield* startWithTopic({ partitions: 5, settings })
    const SIZES = [10, 1900, 2100, 9000, 31_000, 33_000, 10, 200_000, 600_000, 10, 1_200_000, 5000]
    const valuesOf = (index) => SIZES.map((size, n) => `${index}.${n}.`.repeat(size / 4))

    const write = Effect.fnUntraced(function*(index) {
      const writer = yield* connect
      const sends = valuesOf(index).map((value) =>
        writer.send(Produce, produceRequest(topic, batchOf([value]), { index }))
      )
      return (yield* Effect.promise(() => Promise.all(sends))).map((response) => resultOf(response).errorCode)
    })
    const disturb = Effect.forEach(SIZES, (size) =>
      Effect.map(connect, ({ connection: { socket } }) => {
        const frame = requestFrame(Produce, produceRequest(topic, batchOf(["x".repeat(size)]), { index: 4 }))
        socket.write(Buffer.concat([frame, frame.subarray(0, -1)]), () => socket.resetAndDestroy())
      }))
    const [errorCodes] = yield* Effect.all([Effect.forEach(range(4), write, { concurrency: 4 }), disturb], {
      concurrency: 2
    })
    expect(new Set(errorCodes.flat())).toEqual(new Set([ErrorCode.None]))

    for (const partition of range(4)) {
      const stored = valuesIn(yield* fetchOne(client, topic, { partition, partitionMaxBytes: 2 ** 23 }))
      expect(stored.map((value, n) => value === valuesOf(partition)[n])).toEqual(SIZES.map(() => true))
    }
    expect((yield* produce(client, topic, Uint8Array.of(1))).errorCode).toBe(ErrorCode.InvalidRecord)
  }))
