/** The entry of a worker thread: one Processor, with its Port on the thread's mailbox. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { type MessagePort, parentPort, workerData } from "node:worker_threads"
import { processorLoop } from "./fibers/network/processorLoop.ts"
import type { WorkerData } from "./layers/network/launch.ts"
import { TcpTransport } from "./layers/network/TcpTransport.ts"
import type { FromProcessor, ToProcessor } from "./schema/network/Mail.ts"
import type { ProtocolModule } from "./schema/network/Protocol.ts"

/** A smaller buffer is copied faster than it is moved. */
const TRANSFER_BYTES_MIN = 2048

const mailbox = parentPort as MessagePort
const { adoptedCount, limits, protocolOptions, protocolUrl } = workerData as WorkerData

let parcel: Array<FromProcessor> = []
let buffers: Array<ArrayBuffer> = []

const flush = (): void => {
  mailbox.postMessage(parcel, buffers)
  parcel = []
  buffers = []
}

/** All that one turn produces crosses as one message. */
const post = (mail: FromProcessor, buffer?: ArrayBuffer): void => {
  if (parcel.push(mail) === 1) queueMicrotask(flush)
  if (buffer !== undefined && buffer.byteLength >= TRANSFER_BYTES_MIN) buffers.push(buffer)
}

const program = Effect.gen(function*() {
  const module = yield* Effect.promise(() => import(protocolUrl) as Promise<{ default: ProtocolModule["make"] }>)
  const parcels = yield* Queue.unbounded<ReadonlyArray<ToProcessor>>()
  mailbox.on("message", (received: ReadonlyArray<ToProcessor>) => {
    Queue.offerUnsafe(parcels, received)
    Queue.flushUnsafe(parcels)
  })
  yield* processorLoop({ parcels, post, adoptedCount }, module.default(protocolOptions), limits)
})

// A failure is thrown from here, which ends the thread and tells the pool why.
await Effect.runPromise(Effect.provide(program, TcpTransport))
