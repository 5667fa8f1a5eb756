/** The two ways to run a Processor: on a worker thread, or on this one. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import { MainEnd, type Parcel } from "../../core/network/crossing.ts"
import { FramePool, POOL_BYTES } from "../../core/network/FramePool.ts"
import type { Launch } from "../../fibers/network/processorLink.ts"
import { processorLoop } from "../../fibers/network/processorLoop.ts"
import type { ProcessorLimits } from "../../schema/network/Limits.ts"
import type { ToProcessor } from "../../schema/network/Mail.ts"
import type { ProtocolModule } from "../../schema/network/Protocol.ts"
import { Transport } from "../../services/network/Transport.ts"
import { takeThread } from "./threads.ts"

/** The first message to a worker. */
export interface Setup {
  readonly protocolOptions: unknown
  readonly limits: ProcessorLimits
  readonly adoptedCount: Int32Array
  readonly frameMemory: SharedArrayBuffer
}

export const onWorker = (protocol: ProtocolModule, limits: ProcessorLimits): Launch =>
  Effect.fnUntraced(function*(deliver, adoptedCount) {
    const death = yield* Deferred.make<string>()
    const setup: Setup = {
      protocolOptions: protocol.options,
      limits,
      adoptedCount,
      frameMemory: new SharedArrayBuffer(POOL_BYTES)
    }
    const crossing = new MainEnd(protocol.make(protocol.options), setup.frameMemory)
    const worker = yield* Effect.acquireRelease(
      Effect.sync(() => takeThread(protocol.locate())),
      (started) => Effect.promise(() => started.terminate())
    )
    worker.on("message", (parcel: Parcel) => deliver(crossing.unpack(parcel)))
    worker.on("error", (error) => Deferred.doneUnsafe(death, Effect.succeed(Cause.pretty(Cause.die(error)))))
    worker.on("exit", (code) => Deferred.doneUnsafe(death, Effect.succeed(`its thread exited with code ${code}`)))
    worker.postMessage(setup)
    return {
      post: (mails) => {
        try {
          worker.postMessage(crossing.pack(mails))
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
  Effect.fnUntraced(function*(deliver, adoptedCount) {
    const parcels = yield* Queue.unbounded<ReadonlyArray<ToProcessor>>()
    const fiber = yield* processorLoop(
      { parcels, adoptedCount, frames: new FramePool(), post: (mail) => queueMicrotask(() => deliver([mail])) },
      protocol.make(protocol.options),
      limits
    ).pipe(Effect.provideService(Transport, transport), Effect.forkScoped)
    return {
      post: (parcel) => Queue.offerUnsafe(parcels, parcel),
      handOver: (incoming) => incoming.keep(),
      death: Effect.map(Fiber.await(fiber), Exit.match({ onFailure: Cause.pretty, onSuccess: () => "it returned" }))
    }
  })
