/**
 * LZ4 frames. The library expands a frame without any limit, so the frame is measured first: its sequences state their
 * lengths, and adding them up copies nothing.
 */
import type * as Lz4 from "lz4-napi"
import { Malformed } from "../../wire/Reader.ts"
import { asBuffer, type Codec, ExpandsTooFar, load } from "./Codec.ts"

const FRAME_MAGIC = 0x184d2204
const Flag = { independentBlocks: 0x20, blockChecksums: 0x10, contentSize: 0x08, contentChecksum: 0x04 } as const
/** The magic, the flags, the block size and the header's checksum. */
const FRAME_HEADER_BYTES = 7
const CHECKSUM_BYTES = 4
/** Set in a block's length when the block is stored as it is. */
const STORED = 0x80000000
const MATCH_BYTES_MIN = 4

/** A sequence is a token, literals, a two-byte distance and a match. A length of 15 goes on in the bytes that follow. */
const measureBlock = (frame: Buffer, at: number, end: number): number => {
  let total = 0
  while (at < end) {
    const token = frame[at++]
    let literals = token >> 4
    if (literals === 15) {
      do literals += frame[at]
      while (frame[at++] === 255)
    }
    at += literals
    total += literals
    if (at >= end) break // The last sequence has no match.
    at += 2
    let match = token & 15
    if (match === 15) {
      do match += frame[at]
      while (frame[at++] === 255)
    }
    total += match + MATCH_BYTES_MIN
  }
  if (at !== end) throw new Malformed("a sequence runs past its block")
  return total
}

const measureFrame = (frame: Buffer): number => {
  if (frame.readUInt32LE(0) !== FRAME_MAGIC) throw new Malformed("it is not an LZ4 frame")
  const flags = frame[4]
  // Java's consumer cannot read linked blocks, or a second frame.
  if ((flags & Flag.independentBlocks) === 0) throw new Malformed("its blocks are not independent")
  let at = FRAME_HEADER_BYTES + (flags & Flag.contentSize ? 8 : 0)
  let total = 0
  for (let length = frame.readUInt32LE(at); length !== 0; length = frame.readUInt32LE(at)) {
    const start = at + 4
    const end = start + (length & ~STORED)
    if (end > frame.length) throw new Malformed("a block runs past the frame")
    total += length & STORED ? end - start : measureBlock(frame, start, end)
    at = end + (flags & Flag.blockChecksums ? CHECKSUM_BYTES : 0)
  }
  const end = at + 4 + (flags & Flag.contentChecksum ? CHECKSUM_BYTES : 0)
  if (end !== frame.length) throw new Malformed("the frame does not end with the batch")
  return total
}

export const lz4 = (): Codec => {
  const { compressFrameSync, decompressFrameSync } = load("lz4-napi") as typeof Lz4
  return {
    compress: (bytes) => compressFrameSync(asBuffer(bytes)),
    expand: (bytes, bytesMax) => {
      const frame = asBuffer(bytes)
      if (measureFrame(frame) > bytesMax) throw new ExpandsTooFar(bytesMax)
      return decompressFrameSync(frame)
    }
  }
}
