/** Offsets in transactions. They are written as the producer's own batches, so the partition fences them like any other. */
import * as Effect from "effect/Effect"
import type { OffsetRecord } from "../../core/groups/offsets/PendingOffsets.ts"
import type { Shard } from "../../core/groups/Shard.ts"
import type { Enlistment } from "../../core/log/ProducerState.ts"
import type { Identity } from "../../core/transactions/identity.ts"
import { encodeGroupRecord } from "../../schema/groups/GroupRecord.ts"
import { buildBatch } from "../../schema/records/buildBatch.ts"
import type { Marker } from "../../schema/records/marker.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import type { Errand } from "../coordinators/Inbox.ts"

export const holdOffsets = (
  { producerEpoch, producerId }: Identity,
  enlistment: Enlistment | undefined,
  offsets: ReadonlyArray<OffsetRecord>
): Errand<Shard, Refusal | undefined> =>
  Effect.fnUntraced(function*(shard, log) {
    if (offsets.length === 0) return undefined
    const records = offsets.map((record) => ({ ...encodeGroupRecord(record), timestamp: shard.timestamp }))
    const batch = buildBatch(records, { producerId, producerEpoch, transactional: true })
    const refused = yield* log.append(batch, enlistment)
    if (refused === undefined) { for (const record of offsets) shard.pending.hold(producerId, record) }
    return refused
  })

export const endOffsets = (marker: Marker): Errand<Shard, Refusal | undefined> =>
  Effect.fnUntraced(function*(shard, log) {
    const refused = yield* log.appendMarker(marker)
    if (refused !== undefined) return refused
    for (const record of shard.pending.end(marker.producerId, marker.committed)) shard.apply(record)
    shard.planSweep()
    return undefined
  })
