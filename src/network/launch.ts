/** The two ways to run a Processor: on a worker thread, or on this one. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type { Launch } from "../fibers/processorLink.ts"
import { processorLoop } from "../fibers/processorLoop.ts"
import type { ProcessorLimits } from "../schema/network/Limits.ts"
import type { ToProcessor } from "../schema/network/Mail.ts"
import type { ProtocolModule } from "../schema/network/Protocol.ts"
import { Transport } from "../services/Transport.ts"
import { MainEnd, type Parcel } from "./state/crossing.ts"
import { FramePool, POOL_BYTES } from "./state/FramePool.ts"
import type { TallyRow } from "./state/Tally.ts"
import { takeThread } from "./threads.ts"

/** The first message to a worker. */
export interface Setup {
  readonly protocolOptions: unknown
  readonly limits: ProcessorLimits
  readonly adoptedCount: Int32Array
  readonly tallyRow: TallyRow
  readonly frameMemory: SharedArrayBuffer
}

const movableIn = (mails: ReadonlyArray<ToProcessor>): Array<ArrayBuffer> => {
  const buffers: Array<ArrayBuffer> = []
  for (const mail of mails) if (mail._tag === "Responses" && mail.isWide) buffers.push(...mail.movable ?? [])
  return buffers
}

export const onWorker = (protocol: ProtocolModule, limits: ProcessorLimits): Launch =>
  Effect.fnUntraced(function*(deliver, adoptedCount, tallyRow) {
    const death = yield* Deferred.make<string>()
    const setup: Setup = {
      protocolOptions: protocol.options,
      limits,
      adoptedCount,
      tallyRow,
      frameMemory: new SharedArrayBuffer(POOL_BYTES)
    }
    const made = protocol.make(protocol.options)
    const crossing = new MainEnd(made, setup.frameMemory)
    const worker = yield* Effect.acquireRelease(
      Effect.sync(() => takeThread(protocol.locate())),
      (started) => Effect.promise(() => started.terminate())
    )
    worker.on("message", (parcel: Parcel) => deliver(crossing.unpack(parcel)))
    worker.on("error", (error) => Deferred.doneUnsafe(death, Effect.succeed(Cause.pretty(Cause.die(error)))))
    worker.on("exit", (code) => Deferred.doneUnsafe(death, Effect.succeed(`its thread exited with code ${code}`)))
    worker.postMessage(setup)
    return {
      asBytes: made.asBytes,
      post: (mails) => {
        try {
          worker.postMessage(crossing.pack(mails), movableIn(mails))
        } catch {
          // A host's response holds something that cannot be cloned, such as a function. Its bytes can always cross.
          worker.postMessage(crossing.pack(mails, true))
        }
      },
      handOver: (incoming) => incoming.detach(),
      death: Deferred.await(death)
    }
  })

export const onThisThread = (
  protocol: ProtocolModule,
  limits: ProcessorLimits,
  transport: Transport["Service"]
): Launch =>
  Effect.fnUntraced(function*(deliver, adoptedCount, tallyRow) {
    const parcels = yield* Queue.unbounded<ReadonlyArray<ToProcessor>>()
    const made = protocol.make(protocol.options)
    const fiber = yield* processorLoop(
      {
        parcels,
        adoptedCount,
        tallyRow,
        frames: new FramePool(),
        post: (mail) => queueMicrotask(() => deliver([mail]))
      },
      made,
      limits
    ).pipe(Effect.provideService(Transport, transport), Effect.forkScoped)
    return {
      asBytes: made.asBytes,
      post: (parcel) => Queue.offerUnsafe(parcels, parcel),
      handOver: (incoming) => incoming.keep(),
      death: Effect.map(Fiber.await(fiber), Exit.match({ onFailure: Cause.pretty, onSuccess: () => "it returned" }))
    }
  })
