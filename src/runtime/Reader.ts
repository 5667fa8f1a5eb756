/** A cursor over bytes that came from outside. It checks each length before it reads, and copies nothing unasked. */
import { asBuffer } from "./bytes.ts"

/** Thrown inside a byte loop. The Schema that fronts the loop turns it into a `SchemaError`. */
export class Malformed extends Error {}

const VARINT_BYTES_MAX = 5
/** V8 hashes a longer string by its length alone, so many of them make a Map or a Set quadratic. */
export const HASHED_TEXT_BYTES_MAX = 16_383

export class Reader {
  position = 0
  /** Array elements and tagged fields so far. A few bytes can stand for a large object, so they are counted. */
  elements = 0
  /** Strings so far that are over `HASHED_TEXT_BYTES_MAX`. */
  longTexts = 0
  readonly #bytes: Buffer
  readonly #elementsMax: number

  constructor(bytes: Uint8Array, elementsMax: number) {
    this.#bytes = Buffer.isBuffer(bytes) ? bytes : asBuffer(bytes)
    this.#elementsMax = elementsMax
  }

  /** Steps over `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.position
    if (length < 0 || length > this.#bytes.length - start) throw new Malformed("a field runs past the message's end")
    this.position = start + length
    return start
  }

  /** Accounts for elements that are about to be read. Each takes at least a byte. */
  expect(count: number): void {
    if (count < 0 || count > this.#bytes.length - this.position) {
      throw new Malformed(`a count of ${count} does not fit in the message`)
    }
    this.elements += count
    if (this.elements > this.#elementsMax) throw new Malformed(`the message has over ${this.#elementsMax} elements`)
  }

  int8(): number {
    return this.#bytes.readInt8(this.skip(1))
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.skip(2))
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.skip(4))
  }

  /** Exact up to 2^53, which covers every offset and timestamp; rounded beyond. */
  int64(): number {
    const at = this.skip(8)
    return this.#bytes.readInt32BE(at) * 2 ** 32 + this.#bytes.readUInt32BE(at + 4)
  }

  float64(): number {
    return this.#bytes.readDoubleBE(this.skip(8))
  }

  unsignedVarint(): number {
    let value = 0
    for (let index = 0; index < VARINT_BYTES_MAX; index++) {
      const byte = this.#bytes[this.skip(1)]
      value |= (byte & 0x7f) << (7 * index)
      if (byte < 0x80) return value >>> 0
    }
    throw new Malformed("a varint is too long")
  }

  text(length: number, encoding: "utf8" | "base64url" = "utf8"): string {
    if (length > HASHED_TEXT_BYTES_MAX) this.longTexts++
    return this.#bytes.toString(encoding, this.skip(length), this.position)
  }

  view(length: number): Uint8Array {
    return new Uint8Array(this.#bytes.buffer, this.#bytes.byteOffset + this.skip(length), length)
  }
}
