/**
 * How a cluster stores logs. The changes of many are laid out as one commit: rows for the database, and all their
 * batches end to end, in extents that each belong to one segment.
 */
import type { Bounds, SegmentRow, StoredSummary } from "../../schema/clusterRows.ts"
import * as Header from "../../schema/records/BatchHeader.ts"

/** An extent is read whole, so it takes no more batches past this size. */
const EXTENT_BYTES_MAX = 128 * 1024
/** A commit, or an object, takes no more past this size. */
export const PACK_BYTES_MAX = 4 * 2 ** 20

/** A segment in a cluster is only a summary, under an id that its extents name. */
export type SharedSegment = { readonly id: string } & { -readonly [Key in keyof StoredSummary]: StoredSummary[Key] }

export const emptySegment = (id: string, baseOffset: number): SharedSegment => ({
  id,
  baseOffset,
  endOffset: baseOffset,
  sizeBytes: 0,
  maxTimestamp: Header.NO_TIMESTAMP,
  firstTimeMs: 0,
  lastTimeMs: 0
})

/** The segment as it is now, untouched by later appends. */
export const rowOf = ({ id, ...summary }: SharedSegment): SegmentRow => ({ id, summary })

export const extend = (segment: SharedSegment, batch: Uint8Array, timeMs: number): void => {
  if (segment.sizeBytes === 0) segment.firstTimeMs = timeMs
  segment.maxTimestamp = Math.max(segment.maxTimestamp, Header.maxTimestamp(batch))
  segment.lastTimeMs = segment.maxTimestamp >= 0 ? segment.maxTimestamp : timeMs
  segment.sizeBytes += batch.length
  segment.endOffset = Header.lastOffset(batch) + 1
}

export interface Change {
  /** It is appended to the first of `segments`. */
  readonly batch?: Uint8Array
  /** Added to the log, or brought up to date. */
  readonly segments?: ReadonlyArray<SegmentRow>
  readonly droppedIds?: ReadonlyArray<string>
  /** One of `segments` whose extents were stored beforehand, and must still be there. */
  readonly draftId?: string | undefined
  readonly bounds?: Bounds
  readonly snapshot?: { readonly offset: number; readonly bytes: Uint8Array }
}

interface Extent {
  readonly log: number
  readonly segment: string
  readonly isInObject: boolean
  readonly position: number
  sizeBytes: number
  endOffset: number
  maxTimestamp: number
}

/** It owns its buffer. */
export const concat = (parts: ReadonlyArray<Uint8Array>, bytesMax: number = Infinity): Uint8Array => {
  const bytes = new Uint8Array(Math.min(bytesMax, parts.reduce((sum, part) => sum + part.length, 0)))
  let position = 0
  for (const part of parts) {
    if (position >= bytes.length) break
    bytes.set(position + part.length > bytes.length ? part.subarray(0, bytes.length - position) : part, position)
    position += part.length
  }
  return bytes
}

export class BatchPack {
  readonly extents: Array<Extent> = []
  readonly batches: Array<Uint8Array> = []
  readonly isInObject: boolean
  sizeBytes = 0

  constructor(isInObject: boolean) {
    this.isInObject = isInObject
  }

  add(log: number, segment: string, batch: Uint8Array): void {
    let extent = this.extents.at(-1)
    if (extent?.segment !== segment || extent.sizeBytes + batch.length > EXTENT_BYTES_MAX) {
      const { isInObject, sizeBytes: position } = this
      extent = { log, segment, isInObject, position, sizeBytes: 0, endOffset: 0, maxTimestamp: -1 }
      this.extents.push(extent)
    }
    extent.sizeBytes += batch.length
    extent.endOffset = Header.lastOffset(batch) + 1
    extent.maxTimestamp = Math.max(extent.maxTimestamp, Header.maxTimestamp(batch))
    this.batches.push(batch)
    this.sizeBytes += batch.length
  }
}

export interface PackedLog {
  readonly id: number
  /** The token under which the log was opened. */
  readonly opening: string
  /** Whether its batches go to the object store. */
  readonly usesObjects: boolean
}

interface LogChange extends Omit<PackedLog, "usesObjects"> {
  baseOffset?: number
  endOffset?: number
  /** The one that took the last batch. It is not among the pack's `segments`. */
  segment?: string
  summary?: StoredSummary
  bounds?: Bounds | undefined
  draft?: string | undefined
}

export interface Pack {
  readonly logs: ReadonlyArray<LogChange>
  readonly segments: ReadonlyArray<object>
  readonly drops: ReadonlyArray<object>
  readonly extents: ReadonlyArray<Extent>
  readonly snapshots: ReadonlyArray<object>
  readonly objectBytes: Uint8Array
  readonly databaseBytes: Uint8Array
  readonly snapshotBytes: Uint8Array
}

export const pack = (changesByLog: ReadonlyMap<PackedLog, ReadonlyArray<Change>>): Pack => {
  const [forObject, forDatabase] = [new BatchPack(true), new BatchPack(false)]
  const segments = new Map<string, object>()
  const drops: Array<object> = []
  const snapshots: Array<object> = []
  const snapshotParts: Array<Uint8Array> = []
  let position = 0

  // In order of id, a topic's partitions lie side by side, and its readers share their downloads.
  const logs = [...changesByLog].sort(([a], [b]) => a.id - b.id).map(([{ id: log, opening, usesObjects }, changes]) => {
    const batches = usesObjects ? forObject : forDatabase
    const row: LogChange = { id: log, opening }
    for (const { batch, bounds, draftId, droppedIds = [], segments: put = [] } of changes) {
      if (batch !== undefined) {
        batches.add(log, put[0].id, batch)
        row.baseOffset ??= Header.baseOffset(batch)
        row.endOffset = Header.lastOffset(batch) + 1
        row.segment = put[0].id
        row.summary = put[0].summary
      }
      for (const { id, summary } of put) segments.set(id, { log, id, summary })
      for (const id of droppedIds) drops.push({ log, id })
      row.bounds = bounds ?? row.bounds
      row.draft = draftId ?? row.draft
    }
    if (row.segment !== undefined) segments.delete(row.segment)
    const snapshot = changes.findLast((change) => change.snapshot !== undefined)?.snapshot
    if (snapshot !== undefined) {
      snapshots.push({ log, endOffset: snapshot.offset, position, sizeBytes: snapshot.bytes.length })
      snapshotParts.push(snapshot.bytes)
      position += snapshot.bytes.length
    }
    return row
  })
  return {
    logs,
    segments: [...segments.values()],
    drops,
    extents: [...forObject.extents, ...forDatabase.extents],
    snapshots,
    objectBytes: concat(forObject.batches),
    databaseBytes: concat(forDatabase.batches),
    snapshotBytes: concat(snapshotParts)
  }
}

/** The batches of an extent, as views, or `undefined` if these are not the bytes that were stored. */
export const unpack = (bytes: Uint8Array, endOffset: number): Array<Uint8Array> | undefined => {
  const batches: Array<Uint8Array> = []
  for (let at = 0; at < bytes.length;) {
    const sizeBytes = at + Header.HEADER_BYTES <= bytes.length ? Header.sizeBytes(bytes, at) : 0
    if (sizeBytes < Header.HEADER_BYTES || at + sizeBytes > bytes.length || !Header.hasValidCrc(bytes, at)) return
    batches.push(bytes.subarray(at, at += sizeBytes))
  }
  const last = batches.at(-1)
  return last !== undefined && Header.lastOffset(last) + 1 === endOffset ? batches : undefined
}
