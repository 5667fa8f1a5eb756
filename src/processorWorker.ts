/** The entry of a worker thread: one Processor, with its Port on the thread's mailbox. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { once } from "node:events"
import { type MessagePort, parentPort, workerData } from "node:worker_threads"
import { processorLoop } from "./fibers/processorLoop.ts"
import { TcpTransport } from "./layers/TcpTransport.ts"
import type { Setup } from "./network/launch.ts"
import { type Parcel, WorkerEnd } from "./network/state/crossing.ts"
import type { FromProcessor, ToProcessor } from "./schema/network/Mail.ts"
import type { ProtocolModule } from "./schema/network/Protocol.ts"

const mailbox = parentPort as MessagePort
const protocolUrl = workerData as string

const program = Effect.gen(function*() {
  const module = yield* Effect.promise(() => import(protocolUrl) as Promise<{ default: ProtocolModule["make"] }>)
  const [setup] = yield* Effect.promise(() => once(mailbox, "message") as Promise<[Setup]>)
  const { adoptedCount, frameMemory, limits, protocolOptions, tallyRow } = setup
  const protocol = module.default(protocolOptions)
  const crossing = new WorkerEnd(protocol, frameMemory, tallyRow.count)

  const parcels = yield* Queue.unbounded<ReadonlyArray<ToProcessor>>()
  mailbox.on("message", (parcel: Parcel) => {
    Queue.offerUnsafe(parcels, crossing.unpack(parcel))
    Queue.flushUnsafe(parcels)
  })

  /** All that one turn produces crosses as one message. */
  const post = (mail: FromProcessor, frames?: Buffer): void => {
    if (crossing.isEmpty) queueMicrotask(() => mailbox.postMessage(...crossing.seal()))
    crossing.pack(mail, frames)
  }
  yield* processorLoop({ parcels, post, adoptedCount, tallyRow, frames: crossing.frames }, protocol, limits)
})

// A failure is thrown from here, which ends the thread and tells the pool why.
await Effect.runPromise(Effect.provide(program, TcpTransport))
