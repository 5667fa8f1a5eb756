/**
 * The two ways to run a Processor: on a worker thread, or on this one. Either way the main thread gets a `Launched` and
 * the Processor a `Port`, so neither side knows which it is.
 */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { ProcessorLimits } from "../schema/network/Limits.ts"
import type { FromProcessor, Handle, ToProcessor } from "../schema/network/Mail.ts"
import type { ByteCrossing, Protocol, ProtocolModule } from "../schema/network/Protocol.ts"
import type { Incoming } from "../services/Transport.ts"
import { MainEnd, type Parcel } from "./state/crossing.ts"
import { FramePool, POOL_BYTES } from "./state/FramePool.ts"
import type { TallyRow } from "./state/Tally.ts"
import { takeThread } from "./threads.ts"

/** A running Processor. Once its Scope has closed, it touches no socket and no file. */
interface Launched {
  readonly post: (parcel: ReadonlyArray<ToProcessor>) => void
  readonly asBytes: ByteCrossing | undefined
  readonly handOver: (incoming: Incoming) => Handle | undefined
  /** Waits for its death, and yields the cause. */
  readonly death: Effect.Effect<string>
}

export type Launch = (
  deliver: (parcel: ReadonlyArray<FromProcessor>) => void,
  adoptedCount: Int32Array,
  tallyRow: TallyRow
) => Effect.Effect<Launched, never, Scope.Scope>

/** What a Processor is given: its mail, its way to post back, and the memory that it shares. */
export interface Port {
  readonly parcels: Queue.Dequeue<ReadonlyArray<ToProcessor>>
  /** `frames`, if given, is the buffer that the mail's requests were read from. It goes with them. */
  readonly post: (mail: FromProcessor, frames?: Buffer) => void
  readonly frames: FramePool
  /** Shared memory that holds how many connections the Processor has made its own. It can be read after a crash. */
  readonly adoptedCount: Int32Array
  readonly tallyRow: TallyRow
}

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

/** `run` is the loop that a worker's entry would start. */
export const onThisThread = (
  protocol: ProtocolModule,
  run: (port: Port, protocol: Protocol) => Effect.Effect<void>
): Launch =>
  Effect.fnUntraced(function*(deliver, adoptedCount, tallyRow) {
    const parcels = yield* Queue.unbounded<ReadonlyArray<ToProcessor>>()
    const made = protocol.make(protocol.options)
    const post: Port["post"] = (mail) => queueMicrotask(() => deliver([mail]))
    const fiber = yield* Effect.forkScoped(
      run({ parcels, post, adoptedCount, tallyRow, frames: new FramePool() }, made)
    )
    return {
      asBytes: made.asBytes,
      post: (parcel) => Queue.offerUnsafe(parcels, parcel),
      handOver: (incoming) => incoming.keep(),
      death: Effect.map(Fiber.await(fiber), Exit.match({ onFailure: Cause.pretty, onSuccess: () => "it returned" }))
    }
  })
