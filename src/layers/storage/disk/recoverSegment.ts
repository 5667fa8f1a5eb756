/**
 * Brings one segment back from its files. What the recovery point vouches for is taken on trust, and the rest is read.
 * Bad bytes that were never synced are a torn write, and are cut. Any others are damage, which is reported and kept.
 */
import * as Effect from "effect/Effect"
import * as Header from "../../../schema/records/BatchHeader.ts"
import { isBefore, type RecoveryPoint } from "../../../schema/storage/folderFormat.ts"
import type { FileStatus } from "../../../services/log/Disk.ts"
import { StorageError } from "../../../services/log/StorageError.ts"
import { attempt } from "../attempt.ts"
import { DiskSegment, indexFileNames } from "./DiskSegment.ts"
import type { PartitionFolder } from "./PartitionFolder.ts"
import { SegmentScanner } from "./SegmentScanner.ts"

export interface Recovery {
  readonly folder: PartitionFolder
  readonly point: RecoveryPoint
  /** Segments before this offset were synced with their indexes. */
  readonly sealedUpTo: number
  readonly indexIntervalBytes: number
  /** Whether every append waited for a sync. If not, records past the last sync were acknowledged too. */
  readonly wasSyncing: boolean
}

export interface RecoveredSegment {
  readonly segment: DiskSegment
  /** Torn: whatever followed was never synced either. Damaged: nothing may be appended after the bad bytes. */
  readonly ending: "Intact" | "Torn" | "Damaged"
}

interface IndexedPart {
  readonly sizeBytes: number
  readonly endOffset: number
  readonly offsetEntries: number
  readonly timeEntries: number
}

/** Whether the indexes' last entries agree with the batches that they name. */
const indexesAgree = (segment: DiskSegment, first: Uint8Array): boolean => {
  const { count } = segment.offsetIndex
  const last = count === 0 ? { maxTimestamp: Header.NO_TIMESTAMP } : segment.indexedBatch(count - 1)
  if (last === undefined || Math.max(last.maxTimestamp, Header.maxTimestamp(first)) > segment.maxTimestamp) return false
  return segment.timeIndex.count === 0
    || segment.find(segment.offsetOfMaxTimestamp)?.maxTimestamp === segment.maxTimestamp
}

/** The segment as its index files describe it, if they are there and make sense. `part` defaults to all of them. */
const fromIndexes = (
  folder: PartitionFolder,
  baseOffset: number,
  file: FileStatus,
  part: Pick<IndexedPart, "sizeBytes" | "endOffset"> & Partial<IndexedPart>
): DiskSegment | undefined => {
  const segment = new DiskSegment(folder, baseOffset)
  const [offsetBytes, timeBytes] = [segment.offsetFile, segment.timeFile]
    .map(({ path }) => folder.data.disk.status(path)?.sizeBytes ?? -1)
  const offsetsStored = offsetBytes / segment.offsetIndex.entryBytes
  const timesStored = timeBytes / segment.timeIndex.entryBytes
  const { endOffset, offsetEntries = offsetsStored, sizeBytes, timeEntries = timesStored } = part
  if (!Number.isInteger(offsetEntries) || !Number.isInteger(timeEntries)) return undefined
  if (offsetEntries > offsetsStored || timeEntries > timesStored || sizeBytes > file.sizeBytes) return undefined

  try {
    segment.adopt(sizeBytes, endOffset, offsetEntries, timeEntries)
    segment.writtenAtMs = segment.firstTimeMs = file.modifiedAtMs
    if (sizeBytes === 0) return segment
    const first = segment.bytes.read(0, Header.HEADER_BYTES)
    if (Header.maxTimestamp(first) >= 0) segment.firstTimeMs = Header.maxTimestamp(first)
    if (indexesAgree(segment, first)) {
      if (offsetEntries < offsetsStored) {
        segment.offsetFile.use().truncate(offsetEntries * segment.offsetIndex.entryBytes)
      }
      if (timeEntries < timesStored) segment.timeFile.use().truncate(timeEntries * segment.timeIndex.entryBytes)
      return segment
    }
  } catch (thrown) {
    if (!(thrown instanceof StorageError && thrown.reason === "Damaged")) throw thrown
  }
  segment.retire()
  return undefined
}

const reportDamage = (segment: DiskSegment, lost: string) =>
  Effect.logError(
    `${segment.bytes.path} is damaged at byte ${segment.sizeBytes}, and ${lost} cannot be read. Nothing was cut: `
      + "restore the file from a backup, or move consumers past the damage"
  )

const scan = Effect.fnUntraced(function*(
  { indexIntervalBytes, point, sealedUpTo, wasSyncing }: Recovery,
  segment: DiskSegment,
  { modifiedAtMs, sizeBytes: fileBytes }: FileStatus
): Effect.fn.Return<RecoveredSegment["ending"], StorageError> {
  const wasSealed = segment.baseOffset < sealedUpTo
  const scanner = new SegmentScanner(segment, { fileBytes, modifiedAtMs, indexIntervalBytes, mayHaveGaps: wasSealed })
  while (true) {
    yield* scanner.takeIntact
    if (segment.sizeBytes === fileBytes) return "Intact"

    const wasSynced = wasSealed || isBefore(segment, point.synced)
    const next = wasSynced || !wasSyncing ? yield* scanner.findNextIntact : undefined
    if (next !== undefined) {
      yield* reportDamage(segment, `offsets ${segment.endOffset} to ${next.baseOffset - 1}`)
      scanner.resumeAt(next)
    } else if (wasSynced) {
      yield* reportDamage(segment, `its offsets from ${segment.endOffset} on`)
      segment.sizeBytes = fileBytes
      return "Damaged"
    } else {
      yield* attempt(() => segment.bytes.use().truncate(segment.sizeBytes))
      yield* segment.bytes.sync
      yield* Effect.logWarning(
        `Cut a torn write of ${fileBytes - segment.sizeBytes} bytes from the end of ${segment.bytes.path}: `
          + `the log now ends at offset ${segment.endOffset}`
      )
      return "Torn"
    }
  }
})

/** `endOffset` is where a sealed segment ends. Any other ends where its batches do. */
export const recoverSegment = Effect.fnUntraced(function*(
  recovery: Recovery,
  baseOffset: number,
  endOffset: number
): Effect.fn.Return<RecoveredSegment, StorageError> {
  const { folder, point: { indexed }, sealedUpTo } = recovery
  const unindexed = new DiskSegment(folder, baseOffset)
  const file = (yield* attempt(() => folder.data.disk.status(unindexed.bytes.path))) ??
    { sizeBytes: 0, modifiedAtMs: 0 }

  const wasSealed = baseOffset < sealedUpTo
  const isPartlyIndexed = baseOffset === indexed.baseOffset && indexed.sizeBytes > 0
  const part = wasSealed ? { sizeBytes: file.sizeBytes, endOffset } : isPartlyIndexed ? indexed : undefined
  const trusted = part && (yield* attempt(() => fromIndexes(folder, baseOffset, file, part)))
  if (trusted !== undefined && wasSealed) {
    trusted.isSealed = true
    return { segment: trusted, ending: "Intact" }
  }

  if (trusted === undefined) {
    const leftovers = yield* attempt(() =>
      indexFileNames(baseOffset).filter((name) => folder.data.disk.status(folder.pathOf(name)) !== undefined)
    )
    yield* folder.remove(leftovers)
    if (part !== undefined) {
      yield* Effect.logWarning(`Rebuilding the indexes of ${unindexed.bytes.path}`)
      yield* folder.syncNames
    }
  }
  const segment = trusted ?? unindexed
  const ending = yield* Effect.onError(scan(recovery, segment, file), () => Effect.sync(() => segment.retire()))
  return { segment, ending }
})
