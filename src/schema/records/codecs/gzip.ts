/** gzip, by Node's zlib. */
import type * as Zlib from "node:zlib"
import { asBuffer, type Codec, ExpandsTooFar, load } from "./Codec.ts"

const CHUNK_BYTES_MAX = 1024 * 1024

export const gzip = (): Codec => {
  const zlib = load("node:zlib") as typeof Zlib
  return {
    compress: (bytes) => zlib.gzipSync(bytes),
    expand: (bytes, bytesMax) => {
      // The trailer claims a size. It is trusted only as a hint, which lets an honest batch land in a single chunk.
      const claimedBytes = asBuffer(bytes).readUInt32LE(bytes.length - 4)
      const chunkSize = Math.min(Math.max(claimedBytes + zlib.constants.Z_MIN_CHUNK, bytes.length), CHUNK_BYTES_MAX)
      try {
        return zlib.gunzipSync(bytes, { chunkSize, maxOutputLength: Math.max(bytesMax, 1) })
      } catch (error) {
        throw (error as NodeJS.ErrnoException).code === "ERR_BUFFER_TOO_LARGE" ? new ExpandsTooFar(bytesMax) : error
      }
    }
  }
}
