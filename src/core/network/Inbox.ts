/** The bytes that a connection has read and not yet passed on. An empty one holds no buffer. */

export const PREFIX_BYTES = 4

const SLACK_BYTES_MAX = 256 * 1024
const EMPTY = Buffer.alloc(0)

export class Inbox {
  size = 0
  #bytes: Buffer<ArrayBuffer> = EMPTY

  #resize(capacity: number): void {
    // Not from Node's pool, since the buffer will be moved to another thread.
    const larger = Buffer.allocUnsafeSlow(capacity)
    if (this.size > 0) this.#bytes.copy(larger, 0, 0, this.size)
    this.#bytes = larger
  }

  #makeRoom(size: number): void {
    if (size > this.#bytes.length) this.#resize(size + Math.min(size, SLACK_BYTES_MAX))
  }

  append(chunk: Uint8Array): void {
    // Most chunks are one whole frame, and need no room to grow.
    if (this.size === 0) this.#resize(chunk.length)
    else this.#makeRoom(this.size + chunk.length)
    this.#bytes.set(chunk, this.size)
    this.size += chunk.length
  }

  /** Lets `pull` write straight into the inbox, until that holds `size` bytes at most. */
  fill(size: number, pull: (target: Uint8Array) => number): number {
    this.#makeRoom(size)
    const pulled = pull(this.#bytes.subarray(this.size, size))
    this.size += pulled
    return pulled
  }

  /** The length that the frame at `start` announces, once its prefix is here. */
  lengthAt(start: number): number | undefined {
    return this.size - start >= PREFIX_BYTES ? this.#bytes.readInt32BE(start) : undefined
  }

  /** The content of the frame at `start`, once all of it is here. */
  frameAt(start: number): Uint8Array | undefined {
    const length = this.lengthAt(start) ?? 0
    const from = start + PREFIX_BYTES
    return length > 0 && from + length <= this.size ? this.#bytes.subarray(from, from + length) : undefined
  }

  /** Gives up the buffer under the frames before `end`, and keeps a copy of what follows them. */
  cut(end: number): ArrayBuffer {
    const bytes = this.#bytes
    const size = this.size
    this.#bytes = EMPTY
    this.size = 0
    if (end < size) this.append(bytes.subarray(end, size))
    return bytes.buffer
  }
}
