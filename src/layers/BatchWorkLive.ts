/**
 * Small jobs run in place. Large ones take turns on one worker thread, which lives only while there are some.
 * Each caller waits for its job, so no more are queued than there are Handlers, the cleaner and one search by time.
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RcRef from "effect/RcRef"
import * as Semaphore from "effect/Semaphore"
import { once } from "node:events"
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import { ExpandsTooFar } from "../compression/Codec.ts"
import { CodecId } from "../compression/Compression.ts"
import { isShortage, roomForThread } from "../runtime/descriptors.ts"
import * as Header from "../schema/records/BatchHeader.ts"
import { type BatchJob, runBatchJob } from "../schema/records/BatchJob.ts"
import { assembleBatch } from "../schema/records/buildBatch.ts"
import { expandRecords } from "../schema/records/readRecords.ts"
import { BatchWork } from "../services/BatchWork.ts"

/** The slowest codec, gzip, takes a few milliseconds for this much. */
export const IN_PLACE_BYTES_MAX: number = 128 * 1024
const WORKER_IDLE_MS = 30_000

const startWorker = Effect.acquireRelease(
  // The host's flags, such as a loader or --input-type, are not meant for this file.
  Effect.sync(() => new Worker(createRequire(import.meta.url).resolve("#batchWorker"), { execArgv: [] })),
  (worker) => Effect.promise(() => worker.terminate())
)

const expandIfSmall = (batch: Uint8Array): Uint8Array | undefined => {
  try {
    return assembleBatch(batch, CodecId.uncompressed, expandRecords(batch, IN_PLACE_BYTES_MAX))
  } catch (thrown) {
    if (thrown instanceof ExpandsTooFar) return undefined
    throw thrown
  }
}

export const BatchWorkLive: Layer.Layer<BatchWork> = Layer.effect(
  BatchWork,
  Effect.gen(function*() {
    const thread = yield* RcRef.make({
      acquire: Effect.andThen(roomForThread, startWorker),
      idleTimeToLive: WORKER_IDLE_MS
    })
    const turn = yield* Semaphore.make(1)

    const onWorker = (job: BatchJob): Effect.Effect<Uint8Array> =>
      RcRef.get(thread).pipe(
        Effect.flatMap((worker) =>
          Effect.promise(async () => {
            // A copy, since a view would cross with its whole buffer.
            const batch = new Uint8Array(job.batch)
            worker.postMessage({ ...job, batch }, [batch.buffer])
            const [result] = await once(worker, "message") as [Uint8Array]
            return result
          })
        ),
        // The answer to a job that was given up must not be taken for the next one's.
        Effect.onError(() => RcRef.invalidate(thread)),
        Effect.scoped,
        (work) => turn.withPermit(work),
        // Others may have taken the descriptors while the thread was starting.
        Effect.catchDefect((cause) => isShortage(cause) ? onWorker(job) : Effect.die(cause))
      )

    return BatchWork.of({
      run: (job, expandedBytes) =>
        Math.max(expandedBytes, job.batch.length) > IN_PLACE_BYTES_MAX
          ? onWorker(job)
          : Effect.sync(() => runBatchJob(job)),
      expand: (batch) =>
        Effect.suspend(() => {
          const small = Header.codecId(batch) === CodecId.uncompressed ? batch : expandIfSmall(batch)
          return small ? Effect.succeed(small) : onWorker({ _tag: "Recode", batch, codecId: CodecId.uncompressed })
        })
    })
  })
)
