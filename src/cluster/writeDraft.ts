/** Stores a stream of batches as a segment that no log has yet. One that is never installed is swept in time. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Commits } from "../fibers/commitLoop.ts"
import { type Database, failed } from "../services/clusterStorage.ts"
import type { StorageError } from "../services/StorageError.ts"
import * as Sql from "./postgres/statements.ts"
import { BatchPack, concat, PACK_BYTES_MAX } from "./state/pack.ts"
import { extend, type SharedSegment, timeOf } from "./state/SharedSegment.ts"

export interface Drafting {
  readonly database: Database["Service"]
  readonly commits: Commits
  readonly session: number
  readonly logId: number
  readonly usesObjects: boolean
  /** Stands in for the timestamps of records that have none. */
  readonly writtenAtMs: number
}

export const writeDraft = Effect.fnUntraced(function*<E>(
  { commits, database, logId, session, usesObjects, writtenAtMs }: Drafting,
  draft: SharedSegment,
  batches: Stream.Stream<Uint8Array, E>
): Effect.fn.Return<void, E | StorageError> {
  let pack = new BatchPack(usesObjects)

  const flush = Effect.gen(function*() {
    const isNew = pack.sizeBytes === draft.sizeBytes
    const bytes = concat(pack.batches)
    const object = usesObjects ? yield* commits.stow(bytes) : null
    const [{ isDone }] = yield* database.run(Sql.extendDraft, [
      session,
      logId,
      draft.id,
      isNew,
      pack.extents,
      object,
      usesObjects ? null : bytes
    ])
    if (!isDone) return yield* failed("PostgreSQL refused a compacted segment, since it came too late")
    commits.settle(object)
    pack = new BatchPack(usesObjects)
  })

  yield* Stream.runForEach(batches, (batch) => {
    extend(draft, batch, timeOf(batch, writtenAtMs))
    pack.add(logId, draft.id, batch)
    return pack.sizeBytes >= PACK_BYTES_MAX ? flush : Effect.void
  })
  if (pack.sizeBytes > 0) yield* flush
})
