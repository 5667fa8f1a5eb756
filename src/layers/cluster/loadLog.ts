/**
 * Reads the rest of a log that has been fenced, and checks that its rows account for every offset. One whose rows do not
 * stays closed, since retention or compaction would make the loss final.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { emptySegment, type SharedSegment } from "../../core/cluster/SharedSegment.ts"
import type { View } from "../../fibers/cluster/View.ts"
import { failed, within } from "../../fibers/cluster/within.ts"
import { Head, SegmentRow } from "../../schema/cluster/rows.ts"
import * as Sql from "../../schema/cluster/statements.ts"
import type { Database } from "../../services/cluster/Database.ts"
import type { PartitionKey } from "../../services/log/LogStore.ts"
import type { StorageError } from "../../services/log/StorageError.ts"
import { NEW_BOUNDS } from "../storage/SegmentedLog.ts"
import { type Fenced, notLeader, type Opened } from "./SharedLog.ts"

export const SEGMENTS_PER_PAGE_MAX = 2000
/** It leaves connections for consumers. Logs take turns page by page, so a long one holds up no other. */
const PAGES_AT_ONCE_MAX = 2
const PAGE_TIMEOUT_MS = 30_000
const BEFORE_ALL_IDS = "00000000-0000-0000-0000-000000000000"

const decodeHead = Schema.decodeUnknownResult(Head)
const decodeSegments = Schema.decodeUnknownResult(Schema.Array(SegmentRow))

/** The first offset at which the segments leave a gap, or overlap. */
const firstFault = (segments: ReadonlyArray<SharedSegment>, startOffset: number, endOffset: number) => {
  let offset = Math.min(startOffset, segments.at(0)?.baseOffset ?? Infinity)
  for (const segment of segments) {
    if (segment.baseOffset !== offset) return offset
    offset = segment.endOffset
  }
  return offset === endOffset ? undefined : offset
}

export const makeLoadLog = (
  database: Database["Service"],
  view: View
): (key: PartitionKey, fenced: Fenced) => Effect.Effect<Opened, StorageError> => {
  const turns = Semaphore.makeUnsafe(PAGES_AT_ONCE_MAX)

  const readPage = Effect.fnUntraced(
    function*(key: PartitionKey, { id, opening, placement }: Fenced, afterId: string) {
      if (!view.leads(placement)) return yield* notLeader(key)
      const rows = yield* database.run(Sql.readSegments, [opening, id, afterId, SEGMENTS_PER_PAGE_MAX])
      return rows.length === 0 ? yield* notLeader(key) : rows[0].segments
    },
    (reading) => within(PAGE_TIMEOUT_MS, "Reading a partition's segments")(turns.withPermit(reading))
  )

  return Effect.fnUntraced(function*(key, fenced) {
    const damaged = (fault: string) =>
      failed(`Partition ${key.topic}-${key.index} is not served: ${fault}. Restore the rows of log_id ${fenced.id}`)
    const head = decodeHead(fenced.head)
    if (Result.isFailure(head)) return yield* damaged("its row of heads is missing or unreadable")
    const { bounds: storedBounds, endOffset, segment: latest } = head.success

    const segments: Array<SharedSegment> = []
    for (let hasMore = true; hasMore;) {
      const page = decodeSegments(
        fenced.segments ?? (yield* readPage(key, fenced, segments.at(-1)?.id ?? BEFORE_ALL_IDS))
      )
      if (Result.isFailure(page)) return yield* damaged("one of its rows of segments is unreadable")
      for (const { id, summary } of page.success) {
        // A spread would make a larger object, and there may be millions.
        segments.push(Object.assign(emptySegment(id, 0), id === latest?.id ? latest.summary : summary))
      }
      hasMore = fenced.segments === null && page.success.length === SEGMENTS_PER_PAGE_MAX
    }
    segments.sort((a, b) => a.baseOffset - b.baseOffset)

    const bounds = storedBounds ?? NEW_BOUNDS
    const fault = firstFault(segments, bounds.startOffset, endOffset)
    if (fault !== undefined) return yield* damaged(`its rows of segments break off at offset ${fault}`)
    return { ...fenced, endOffset, bounds, segments }
  })
}
