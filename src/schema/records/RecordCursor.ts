/**
 * Steps through the uncompressed records of one batch, checking every length and allocating nothing.
 * Its fields describe the record that `next` last stepped over. It throws `Malformed`.
 */
import { Malformed } from "../wire/Reader.ts"

const VARINT_BITS_MAX = 35
const VARLONG_BYTES_MAX = 10
/** The length that stands for a null key or value. */
export const NULL_LENGTH = -1

export class RecordCursor {
  readonly bytes: Uint8Array
  position = 0
  timestampDelta = 0
  /** Where the part starts that does not depend on the batch's base timestamp. It runs up to `position`. */
  tailAt = 0
  offsetDelta = 0
  keyAt = 0
  keyLength = 0
  valueAt = 0
  valueLength = 0
  headersAt = 0

  constructor(bytes: Uint8Array) {
    this.bytes = bytes
  }

  next(): void {
    const length = this.varint()
    const end = this.position + length
    if (length < 0 || end > this.bytes.length) throw new Malformed("a record runs past the batch's end")
    this.position++ // A record's attributes are unused.
    this.timestampDelta = this.#varlong()
    this.tailAt = this.position
    this.offsetDelta = this.varint()
    this.keyLength = this.varint()
    this.keyAt = this.#skip(this.keyLength, end)
    this.valueLength = this.varint()
    this.valueAt = this.#skip(this.valueLength, end)
    this.headersAt = this.position
    let headers = this.varint()
    if (headers < 0) throw new Malformed("a record has a negative number of headers")
    for (; headers > 0; headers--) {
      const nameLength = this.varint()
      if (nameLength < 0) throw new Malformed("a header has no name")
      this.#skip(nameLength, end)
      this.#skip(this.varint(), end)
    }
    if (this.position !== end) throw new Malformed("a record's fields do not add up to its length")
  }

  /** A zigzag number of 32 bits. */
  varint(): number {
    let zigzag = 0
    for (let shift = 0; shift < VARINT_BITS_MAX; shift += 7) {
      const byte = this.#byte()
      zigzag |= (byte & 0x7f) << shift
      if (byte < 0x80) return (zigzag >>> 1) ^ -(zigzag & 1)
    }
    throw new Malformed("a varint is too long")
  }

  /** A zigzag number of 64 bits, exact up to 2^53. */
  #varlong(): number {
    let byte = this.#byte()
    const isNegative = (byte & 1) === 1
    let magnitude = (byte & 0x7f) >> 1
    for (let count = 1, weight = 64; byte >= 0x80; count++, weight *= 128) {
      if (count === VARLONG_BYTES_MAX) throw new Malformed("a varlong is too long")
      byte = this.#byte()
      magnitude += (byte & 0x7f) * weight
    }
    return isNegative ? -magnitude - 1 : magnitude
  }

  #byte(): number {
    if (this.position >= this.bytes.length) throw new Malformed("a record runs past the batch's end")
    return this.bytes[this.position++]
  }

  /** Steps over a field and returns where it starts. As in Kafka, any negative length is a null. */
  #skip(length: number, end: number): number {
    const start = this.position
    if (length > 0) this.position += length
    if (this.position > end) throw new Malformed("a field runs past its record's end")
    return start
  }
}
