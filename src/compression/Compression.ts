/**
 * Compresses and expands a batch's records, by the codec that its attributes name. gzip and snappy are here. lz4 and
 * zstd must read their formats for themselves, and have a file each.
 */
import type * as Zlib from "node:zlib"
import type * as Snappy from "snappy"
import { asBuffer } from "../runtime/bytes.ts"
import { Malformed, Reader } from "../runtime/Reader.ts"
import { type Codec, ExpandsTooFar, load } from "./Codec.ts"
import { lz4 } from "./lz4.ts"
import { zstd } from "./zstd.ts"

/** The names are those of the `compression.type` setting. */
export const CodecId = { uncompressed: 0, gzip: 1, snappy: 2, lz4: 3, zstd: 4 } as const
export type CodecName = keyof typeof CodecId

/** No batch may expand further than this, whatever the settings say. */
export const EXPANDED_BYTES_CEILING = 1024 * 1024 * 1024

const CHUNK_BYTES_MAX = 1024 * 1024
/** Java steps over each empty member by recursion, and some thousands of them overflow its stack. */
const EMPTY_MEMBERS_MAX = 500
/** A checksum and a size of zero, and the start of the next member. */
const AFTER_EMPTY_MEMBER = Buffer.from("00000000000000001f8b08", "hex")

const checkEmptyMembers = (bytes: Buffer): void => {
  let count = 0
  for (let at = bytes.indexOf(AFTER_EMPTY_MEMBER); at >= 0; at = bytes.indexOf(AFTER_EMPTY_MEMBER, at + 1)) {
    if (++count > EMPTY_MEMBERS_MAX) throw new Malformed(`there are over ${EMPTY_MEMBERS_MAX} empty members`)
  }
}

/** By Node's zlib. */
const gzip = (): Codec => {
  const zlib = load("node:zlib") as typeof Zlib
  const expand: Codec["expand"] = (bytes, bytesMax) => {
    // The trailer claims a size. It is trusted only as a hint, which lets an honest batch land in a single chunk.
    const claimedBytes = asBuffer(bytes).readUInt32LE(bytes.length - 4)
    const chunkSize = Math.min(Math.max(claimedBytes + zlib.constants.Z_MIN_CHUNK, bytes.length), CHUNK_BYTES_MAX)
    try {
      return zlib.gunzipSync(bytes, { chunkSize, maxOutputLength: Math.max(bytesMax, 1) })
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE" ? new ExpandsTooFar(bytesMax) : error
    }
  }
  return {
    compress: (bytes) => zlib.gzipSync(bytes),
    expand,
    admit: (bytes, bytesMax) => {
      checkEmptyMembers(asBuffer(bytes))
      return expand(bytes, bytesMax)
    }
  }
}

const XERIAL_MAGIC = Buffer.from([0x82, ...Buffer.from("SNAPPY\0")])
/** The magic, then a version and the oldest version that can read the stream. */
const XERIAL_HEADER = Buffer.concat([XERIAL_MAGIC, Uint8Array.of(0, 0, 0, 1, 0, 0, 0, 1)])
const XERIAL_BLOCK_BYTES = 32 * 1024
/** Each block costs a native call, so a batch may not be millions of empty ones. This many hold 2 GiB. */
const XERIAL_BLOCKS_MAX = 65_536

const blocksOf = (bytes: Uint8Array): Array<Uint8Array> => {
  if (!XERIAL_MAGIC.equals(bytes.subarray(0, XERIAL_MAGIC.length))) return [bytes]
  const reader = new Reader(bytes, XERIAL_BLOCKS_MAX)
  const blocks: Array<Uint8Array> = []
  reader.skip(XERIAL_HEADER.length)
  while (reader.position < bytes.length) {
    if (blocks.length === XERIAL_BLOCKS_MAX) throw new Malformed(`there are over ${XERIAL_BLOCKS_MAX} blocks`)
    blocks.push(reader.view(reader.int32()))
  }
  return blocks
}

/** A block opens with its expanded size, and the library holds it to that. */
const expandedBytesOf = (block: Uint8Array): number => new Reader(block, 0).unsignedVarint()

/** In both of its forms: one raw block, as librdkafka writes it, and the xerial framing of Java's client. */
const snappy = (): Codec => {
  const { compressSync, uncompressSync } = load("snappy") as typeof Snappy
  return {
    compress: (bytes) => {
      const parts: Array<Uint8Array> = [XERIAL_HEADER]
      for (let at = 0; at < bytes.length; at += XERIAL_BLOCK_BYTES) {
        const block = compressSync(asBuffer(bytes.subarray(at, at + XERIAL_BLOCK_BYTES)))
        const length = Buffer.allocUnsafe(4)
        length.writeInt32BE(block.length)
        parts.push(length, block)
      }
      return Buffer.concat(parts)
    },
    expand: (bytes, bytesMax) => {
      const blocks = blocksOf(bytes)
      if (blocks.reduce((sum, block) => sum + expandedBytesOf(block), 0) > bytesMax) throw new ExpandsTooFar(bytesMax)
      const parts = blocks.map((block) => uncompressSync(block, { asBuffer: true }) as Buffer)
      return parts.length === 1 ? parts[0] : Buffer.concat(parts)
    }
  }
}

const uncompressed = (): Codec => ({ compress: (bytes) => bytes, expand: (bytes) => bytes })
const loaders = [uncompressed, gzip, snappy, lz4, zstd]
const loaded: Array<Codec | undefined> = []
const codecOf = (codecId: number): Codec => loaded[codecId] ??= loaders[codecId]()

const isKnownCodec = (codecId: number): boolean => codecId < loaders.length

export const compress = (codecId: number, bytes: Uint8Array): Uint8Array => codecOf(codecId).compress(bytes)

/**
 * Throws `ExpandsTooFar` or `Malformed`. Uncompressed bytes come back as they are, whatever their size. With
 * `isProduced`, it holds the bytes to what Java can read, and the output is good only until the codec is next used.
 */
export const expand = (
  codecId: number,
  bytes: Uint8Array,
  bytesMax: number,
  isProduced: boolean = false
): Uint8Array => {
  if (!isKnownCodec(codecId)) throw new Malformed(`codec ${codecId} is unknown`)
  // A library that does not load is a defect, not the batch's fault.
  const codec = codecOf(codecId)
  try {
    return (isProduced && codec.admit || codec.expand)(bytes, Math.min(bytesMax, EXPANDED_BYTES_CEILING))
  } catch (error) {
    if (error instanceof ExpandsTooFar) throw error
    throw new Malformed(`the records do not decompress: ${(error as Error).message}`)
  }
}
