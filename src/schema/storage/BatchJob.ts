/** Work on one valid batch that takes as long as its records are large, as plain data that can cross threads. */
import { filterBatch } from "../records/filterBatch.ts"
import { expandRecords } from "../records/readRecords.ts"
import { assembleBatch } from "../records/RecordWriter.ts"

export type BatchJob =
  /** The same records in another codec. */
  | { readonly _tag: "Recode"; readonly batch: Uint8Array; readonly codecId: number }
  /** `filterBatch`, with a byte for each record that says whether it stays. */
  | {
    readonly _tag: "Filter"
    readonly batch: Uint8Array
    readonly isKept: Uint8Array
    readonly deleteHorizonMs: number | undefined
  }

export const runBatchJob = (job: BatchJob): Uint8Array => {
  if (job._tag === "Recode") return assembleBatch(job.batch, job.codecId, expandRecords(job.batch))
  let index = 0
  return filterBatch(job.batch, () => job.isKept[index++] === 1, job.deleteHorizonMs)
}
