/** gzip, by Node's zlib. */
import type * as Zlib from "node:zlib"
import { Malformed } from "../../wire/Reader.ts"
import { asBuffer, type Codec, ExpandsTooFar, load } from "./Codec.ts"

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

export const gzip = (): Codec => {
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
