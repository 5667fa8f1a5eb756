/** Brings a partition back from its folder, after a clean stop or any crash, in time that follows its unsynced tail. */
import * as Effect from "effect/Effect"
import * as Format from "../../../schema/storage/folderFormat.ts"
import { Suffix } from "../../../schema/storage/folderFormat.ts"
import type { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { NEW_BOUNDS } from "../SegmentedLog.ts"
import { DiskSegment, segmentFileNames } from "./DiskSegment.ts"
import type { PartitionFolder } from "./PartitionFolder.ts"
import { recoverSegment, type Recovery } from "./recoverSegment.ts"
import { recoverSwap } from "./swap.ts"

export interface RecoveredPartition {
  /** Never empty, and the last may be appended to. */
  readonly segments: Array<DiskSegment>
  readonly bounds: Format.StoredBounds
  readonly point: Format.RecoveryPoint
}

export const emptyPartition = (folder: PartitionFolder): RecoveredPartition => ({
  segments: [new DiskSegment(folder, 0)],
  bounds: { ...NEW_BOUNDS, rewrittenUpTo: 0 },
  point: Format.NO_RECOVERY_POINT
})

/** Finishes or undoes the upkeep that a crash cut short, and yields the base offsets of the segments, in order. */
const tidy = Effect.fnUntraced(function*(folder: PartitionFolder, startOffset: number) {
  for (const name of yield* attempt(() => folder.list())) {
    const range = Format.rangeOfSwapFile(name)
    if (range !== undefined) yield* recoverSwap(folder, name, range)
    else if (name.endsWith(Suffix.draft)) yield* folder.remove([name])
  }

  const names = yield* attempt(() => folder.list())
  const bases = names.flatMap((name) => Format.baseOffsetOfFile(name, Suffix.log) ?? []).sort((a, b) => a - b)
  const live = bases.filter((_, index) => index === bases.length - 1 || bases[index + 1] > startOffset)
  const wanted = new Set(live.flatMap(segmentFileNames))
  const isSegmentFile = (name: string) =>
    [Suffix.log, Suffix.offsetIndex, Suffix.timeIndex].some((suffix) =>
      Format.baseOffsetOfFile(name, suffix) !== undefined
    )
  yield* folder.remove(names.filter((name) => isSegmentFile(name) && !wanted.has(name)))
  return live
})

export const recoverPartition = Effect.fnUntraced(function*(
  folder: PartitionFolder,
  options: Pick<Recovery, "indexIntervalBytes" | "wasSyncing">
): Effect.fn.Return<RecoveredPartition, StorageError> {
  const bounds = yield* attempt(() => folder.readBounds())
  const point = yield* attempt(() => folder.readRecoveryPoint())
  const sealedUpTo = Math.max(point.indexed.baseOffset, bounds.rewrittenUpTo)
  /** No offset before this may be handed out again, whatever has become of its record. */
  const knownEnd = Math.max(sealedUpTo, point.synced.endOffset, bounds.startOffset)
  const bases = yield* tidy(folder, bounds.startOffset)

  const segments: Array<DiskSegment> = []
  let canAppend = false
  for (const [index, baseOffset] of bases.entries()) {
    const nextBase = bases.at(index + 1)
    const { ending, segment } = yield* Effect.onError(
      recoverSegment({ ...options, folder, point, sealedUpTo }, baseOffset, nextBase ?? knownEnd),
      () => Effect.sync(() => segments.forEach((segment) => segment.retire()))
    )
    segments.push(segment)
    canAppend = ending !== "Damaged" && baseOffset >= sealedUpTo

    const mustReach = Math.min(nextBase ?? knownEnd, knownEnd)
    if (segment.endOffset < mustReach) {
      const lostFrom = Math.max(segment.endOffset, bounds.startOffset)
      if (canAppend && lostFrom < mustReach) {
        yield* Effect.logError(`${folder.path} has lost offsets ${lostFrom} to ${mustReach - 1}, which had been synced`)
      }
      segment.endOffset = mustReach
      canAppend = false
    }
    if (nextBase !== undefined && segment.endOffset < nextBase) {
      yield* folder.remove(bases.slice(index + 1).flatMap(segmentFileNames))
      yield* folder.syncNames
      yield* Effect.logWarning(
        `Cut the segments of ${folder.path} from offset ${nextBase} on, which follow a torn write`
      )
      break
    }
    if (nextBase !== undefined) yield* Effect.yieldNow
  }
  if (!canAppend) segments.push(new DiskSegment(folder, segments.at(-1)?.endOffset ?? knownEnd))

  const { endOffset } = segments[segments.length - 1]
  yield* folder.dropSnapshotsAfter(endOffset)
  return {
    segments,
    bounds: { ...bounds, startOffset: Math.max(bounds.startOffset, segments[0].baseOffset) },
    point
  }
})
