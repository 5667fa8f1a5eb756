/** The names and the small records of a data folder. Any change to them, or to the journal's frames, is a new format. */
import { crc32c } from "@node-rs/crc32"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { CatalogChange } from "../CatalogChange.ts"

export const FORMAT = 2

export const FileName = {
  identity: "effect-broker.json",
  lock: ".lock",
  catalog: "catalog.log",
  catalogMark: "catalog.mark",
  journals: ["journal.0", "journal.1"],
  heldJournal: "journal.held",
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
  deleted: "-delete",
  /** Set aside for an operator. The broker neither reads nor removes it. */
  stray: "-stray"
} as const

export const partitionFolderName = (topic: string, index: number): string => `${topic}-${index}`

export const topicOfFolder = (name: string): string | undefined => /^([\w.-]+)-\d+$/.exec(name)?.[1]

export const indexOfFolder = (name: string): number => Number(name.slice(name.lastIndexOf("-") + 1))

/** As in Kafka, a topic's name is shortened where the whole would pass 255 bytes. */
export const strayName = (name: string, number: number): string =>
  `${name.replace(/^(.{200}).+(-\d+)$/, "$1$2")}.${number}${Suffix.stray}`

/** The name that it had before it was set aside. */
export const nameOfStray = (name: string): string | undefined => /^(.+)\.\d+-stray$/.exec(name)?.[1]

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

const FolderIdentity = Schema.fromJsonString(
  Schema.Struct({
    format: Schema.Int.check(Schema.isGreaterThan(0)),
    clusterId: Schema.String,
    nodeId: Schema.Int,
    /** Of the cluster id. Format 1 has none. */
    checksum: Schema.optionalKey(Schema.Int)
  })
)
type FolderIdentity = typeof FolderIdentity.Type

export const encodeIdentity = (clusterId: string, nodeId: number): Uint8Array =>
  Buffer.from(
    `${Schema.encodeSync(FolderIdentity)({ format: FORMAT, clusterId, nodeId, checksum: crc32c(clusterId) })}\n`
  )

export const decodeIdentity = (text: string): FolderIdentity | undefined => {
  const identity = Option.getOrUndefined(Schema.decodeOption(FolderIdentity)(text))
  return identity?.checksum === undefined || identity.checksum === crc32c(identity.clusterId) ? identity : undefined
}

export const NEWLINE = 0x0a
const CHECKSUM_DIGITS = 8

/** A value as one line of JSON behind its checksum: people can read it, and a torn or damaged one is never believed. */
interface CheckedLine<A> {
  readonly encode: (value: A) => Uint8Array
  /** The value on the first line of `bytes`, if that line is whole and intact. */
  readonly decode: (bytes: Uint8Array) => A | undefined
}

const checksumOf = (json: string): string => crc32c(json).toString(16).padStart(CHECKSUM_DIGITS, "0")

const checkedLine = <A>(schema: Schema.Codec<A, unknown>): CheckedLine<A> => {
  const Json = Schema.fromJsonString(schema)
  const toJson = Schema.encodeSync(Json)
  const fromJson = Schema.decodeOption(Json)
  return {
    encode: (value) => {
      const json = toJson(value)
      return Buffer.from(`${checksumOf(json)} ${json}\n`)
    },
    decode: (bytes) => {
      const line = new TextDecoder().decode(bytes.subarray(0, Math.max(0, bytes.indexOf(NEWLINE))))
      const json = line.slice(CHECKSUM_DIGITS + 1)
      return line.startsWith(`${checksumOf(json)} `) ? Option.getOrUndefined(fromJson(json)) : undefined
    }
  }
}

const Changes = Schema.Array(CatalogChange)

/** A line that is more than a commit: a note about folders, or the first line of a file that was rewritten. */
const CatalogRecord = Schema.Struct({
  /** How often the file has been rewritten. */
  generation: Schema.optionalKey(Schema.Int),
  changes: Schema.optionalKey(Changes),
  /** By topic id, partitions that have a folder. */
  made: Schema.optionalKey(Schema.Array(Schema.Tuple([Schema.String, Schema.Array(Schema.Int)]))),
  /** The ids and names of deleted topics that may still have folders. */
  deleted: Schema.optionalKey(Schema.Array(Schema.Tuple([Schema.String, Schema.String]))),
  /** The ids of deleted topics that have none left. */
  cleared: Schema.optionalKey(Schema.Array(Schema.String))
})
export type CatalogRecord = typeof CatalogRecord.Type

export const catalogLine: CheckedLine<ReadonlyArray<CatalogChange> | CatalogRecord> = checkedLine(
  Schema.Union([Changes, CatalogRecord])
)

const SECTOR_BYTES = 512

/** For a file that is overwritten in place. At one size and in one sector, it is either old or new after a power cut. */
const sectorLine = <A>(schema: Schema.Codec<A, unknown>): CheckedLine<A> => {
  const { decode, encode } = checkedLine(schema)
  return {
    decode,
    encode: (value) => {
      const line = encode(value)
      return Buffer.concat([line, Buffer.alloc(Math.max(0, SECTOR_BYTES - line.length), " ")])
    }
  }
}

/** How far the catalog is known to have been synced. A catalog that falls short of it is not torn, but damaged or old. */
const CatalogMark = Schema.Struct({
  generation: Schema.Int,
  sizeBytes: Schema.Int,
  /** Of those bytes. */
  checksum: Schema.Int,
  /** Never behind the catalog's, so that no id comes back with an older catalog. */
  producerIdsReserved: Schema.Int
})
export type CatalogMark = typeof CatalogMark.Type

export const FIRST_MARK: CatalogMark = { generation: 0, sizeBytes: 0, checksum: 0, producerIdsReserved: 0 }

export const catalogMarkLine: CheckedLine<CatalogMark> = sectorLine(CatalogMark)

/** Whose a partition's small file is, so that one from an earlier topic of the same name is not believed. */
const owned = { topicId: Schema.optionalKey(Schema.String) }

/** A point in a log: the end of the first `sizeBytes` of the segment at `baseOffset`. */
const Mark = Schema.Struct({ baseOffset: Schema.Int, sizeBytes: Schema.Int, endOffset: Schema.Int })
export type Mark = typeof Mark.Type

const ORIGIN: Mark = { baseOffset: 0, sizeBytes: 0, endOffset: 0 }

export const isBefore = (mark: Omit<Mark, "endOffset">, other: Mark): boolean =>
  mark.baseOffset === other.baseOffset ? mark.sizeBytes < other.sizeBytes : mark.baseOffset < other.baseOffset

const RecoveryPoint = Schema.Struct({
  /** Everything before it reached the disk, so a bad batch there is damage and not a torn write. */
  synced: Mark,
  /** The index files reached the disk up to here, so recovery reads only what follows. */
  indexed: Schema.Struct({ ...Mark.fields, offsetEntries: Schema.Int, timeEntries: Schema.Int }),
  ...owned,
  /** A copy, never ahead of the bounds' own file. It shows when that one is lost or old. */
  bounds: Schema.optionalKey(Schema.Struct({ startOffset: Schema.Int, rewrittenUpTo: Schema.Int }))
})
export type RecoveryPoint = typeof RecoveryPoint.Type

export const NO_RECOVERY_POINT: RecoveryPoint = {
  synced: ORIGIN,
  indexed: { ...ORIGIN, offsetEntries: 0, timeEntries: 0 }
}

export const recoveryPointLine: CheckedLine<RecoveryPoint> = sectorLine(RecoveryPoint)

const StoredBounds = Schema.Struct({
  startOffset: Schema.Int,
  cleaned: Schema.Struct({ upTo: Schema.Int, tombstonesDueMs: Schema.optionalKey(Schema.Finite) }),
  /** Segments before this offset may have been rewritten, so no earlier note of a position in them holds. */
  rewrittenUpTo: Schema.Int,
  ...owned
})
export type StoredBounds = typeof StoredBounds.Type

export const boundsLine: CheckedLine<StoredBounds> = checkedLine(StoredBounds)

const snapshotLine = checkedLine(Schema.Struct({ offset: Schema.Int, checksum: Schema.Int, ...owned }))

interface Snapshot {
  readonly offset: number
  readonly bytes: Uint8Array
}

export const encodeSnapshot = ({ bytes, offset }: Snapshot, topicId: string): Uint8Array =>
  Buffer.concat([snapshotLine.encode({ offset, checksum: crc32c(bytes), topicId }), bytes])

export const decodeSnapshot = (stored: Uint8Array, topicId: string): Snapshot | undefined => {
  const head = snapshotLine.decode(stored)
  const bytes = stored.subarray(stored.indexOf(NEWLINE) + 1)
  return head?.checksum === crc32c(bytes) && (head.topicId ?? topicId) === topicId
    ? { offset: head.offset, bytes }
    : undefined
}
