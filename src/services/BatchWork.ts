/** Recompresses and filters valid batches, which may take seconds for a large one, without stopping the main thread. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { BatchJob } from "../schema/records/BatchJob.ts"

export class BatchWork extends Context.Service<BatchWork, {
  /** `expandedBytes` is the size of the batch's records once they are decompressed. */
  readonly run: (job: BatchJob, expandedBytes: number) => Effect.Effect<Uint8Array>
  /** The batch without compression, for a caller that does not know how far it expands. */
  readonly expand: (batch: Uint8Array) => Effect.Effect<Uint8Array>
}>()("effect-broker/BatchWork") {}
