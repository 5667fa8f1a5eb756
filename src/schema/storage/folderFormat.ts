/** The names and the small records of a data folder. Any change to them, or to the journal's frames, is a new format. */
import { crc32c } from "@node-rs/crc32"
import * as Schema from "effect/Schema"
import { CatalogChange } from "../CatalogChange.ts"
import { type CheckedLine, checkedLine, NEWLINE } from "./checkedLine.ts"

export const FORMAT = 1

export const FileName = {
  identity: "effect-broker.json",
  lock: ".lock",
  catalog: "catalog.log",
  journals: ["journal.0", "journal.1"],
  reserve: "reserve",
  // In a partition's folder:
  topicId: "partition.metadata",
  bounds: "log-bounds",
  recoveryPoint: "recovery-point",
  snapshots: ["snapshot.0", "snapshot.1"]
} as const

export const Suffix = {
  log: ".log",
  offsetIndex: ".index",
  timeIndex: ".timeindex",
  /** Not complete, and never read. */
  draft: ".tmp",
  /** A folder on its way out. */
  deleted: "-delete"
} as const

export const partitionFolderName = (topic: string, index: number): string => `${topic}-${index}`

export const topicOfFolder = (name: string): string | undefined => /^([\w.-]+)-\d+$/.exec(name)?.[1]

const padded = (offset: number): string => String(offset).padStart(20, "0")

export const segmentFileName = (baseOffset: number, suffix: string): string => padded(baseOffset) + suffix

/** The base offset in the name of a segment's file with this suffix. */
export const baseOffsetOfFile = (name: string, suffix: string): number | undefined =>
  /^\d{20}$/.test(name.slice(0, -suffix.length)) && name.endsWith(suffix) ? Number(name.slice(0, 20)) : undefined

/** A compacted segment that has won: it stands for every segment from one base offset up to another. */
export const swapFileName = (from: number, upTo: number): string => `${padded(from)}-${padded(upTo)}.swap`

export const rangeOfSwapFile = (name: string): { readonly from: number; readonly upTo: number } | undefined => {
  const match = /^(\d{20})-(\d{20})\.swap$/.exec(name)
  return match === null ? undefined : { from: Number(match[1]), upTo: Number(match[2]) }
}

/** In Kafka's layout. */
export const encodeTopicId = (topicId: string): Uint8Array => Buffer.from(`version: 0\ntopic_id: ${topicId}\n`)

export const decodeTopicId = (bytes: Uint8Array): string | undefined =>
  /^version: 0\ntopic_id: ([\x20-\x7e]+)\n$/.exec(new TextDecoder().decode(bytes))?.[1]

/** Every later format keeps this much, so that an older broker can say why it refuses. */
export const FormatOnly = Schema.fromJsonString(Schema.Struct({ format: Schema.Int }))

export const Identity = Schema.fromJsonString(
  Schema.Struct({ format: Schema.Int, clusterId: Schema.String, nodeId: Schema.Int })
)
export type Identity = typeof Identity.Type

export const catalogLine: CheckedLine<ReadonlyArray<CatalogChange>> = checkedLine(Schema.Array(CatalogChange))

/** A point in a log: the end of the first `sizeBytes` of the segment at `baseOffset`. */
const Mark = Schema.Struct({ baseOffset: Schema.Int, sizeBytes: Schema.Int, endOffset: Schema.Int })
export type Mark = typeof Mark.Type

export const ORIGIN: Mark = { baseOffset: 0, sizeBytes: 0, endOffset: 0 }

export const isBefore = (mark: Omit<Mark, "endOffset">, other: Mark): boolean =>
  mark.baseOffset === other.baseOffset ? mark.sizeBytes < other.sizeBytes : mark.baseOffset < other.baseOffset

const RecoveryPoint = Schema.Struct({
  /** Everything before it reached the disk, so a bad batch there is damage and not a torn write. */
  synced: Mark,
  /** The index files reached the disk up to here, so recovery reads only what follows. */
  indexed: Schema.Struct({ ...Mark.fields, offsetEntries: Schema.Int, timeEntries: Schema.Int })
})
export type RecoveryPoint = typeof RecoveryPoint.Type

export const NO_RECOVERY_POINT: RecoveryPoint = {
  synced: ORIGIN,
  indexed: { ...ORIGIN, offsetEntries: 0, timeEntries: 0 }
}

export const recoveryPointLine: CheckedLine<RecoveryPoint> = checkedLine(RecoveryPoint)

const StoredBounds = Schema.Struct({
  startOffset: Schema.Int,
  cleaned: Schema.Struct({ upTo: Schema.Int, tombstonesDueMs: Schema.optionalKey(Schema.Finite) }),
  /** Segments before this offset may have been rewritten, so no earlier note of a position in them holds. */
  rewrittenUpTo: Schema.Int
})
export type StoredBounds = typeof StoredBounds.Type

export const boundsLine: CheckedLine<StoredBounds> = checkedLine(StoredBounds)

const snapshotLine = checkedLine(Schema.Struct({ offset: Schema.Int, checksum: Schema.Int }))

interface Snapshot {
  readonly offset: number
  readonly bytes: Uint8Array
}

export const encodeSnapshot = ({ bytes, offset }: Snapshot): Uint8Array =>
  Buffer.concat([snapshotLine.encode({ offset, checksum: crc32c(bytes) }), bytes])

export const decodeSnapshot = (stored: Uint8Array): Snapshot | undefined => {
  const head = snapshotLine.decode(stored)
  const bytes = stored.subarray(stored.indexOf(NEWLINE) + 1)
  return head?.checksum === crc32c(bytes) ? { offset: head.offset, bytes } : undefined
}
