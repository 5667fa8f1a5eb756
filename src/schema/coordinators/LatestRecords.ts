/**
 * The last record of each key in a run of batches. Most records are replaced by a later one, so a record
 * costs only a look-up of its key until it is decoded. It keeps the batches that it is given, and throws `Malformed`.
 */
import * as BatchHeader from "../records/BatchHeader.ts"
import { asBuffer } from "../records/codecs/Codec.ts"
import { expandRecords } from "../records/readRecords.ts"
import { RecordCursor } from "../records/RecordCursor.ts"
import { Malformed } from "../wire/Reader.ts"
import type { RecordBytes } from "./recordBytes.ts"

interface Place {
  cursor: RecordCursor
  position: number
}

export class LatestRecords {
  bytesRead = 0
  readonly #places = new Map<string, Place>()

  add(batch: Uint8Array): this {
    if (!BatchHeader.hasValidCrc(batch)) throw new Malformed("a batch fails its checksum")
    const bytes = asBuffer(expandRecords(batch))
    const cursor = new RecordCursor(bytes)
    this.bytesRead += BatchHeader.HEADER_BYTES + bytes.length
    for (let left = BatchHeader.recordCount(batch); left > 0; left--) {
      const { position } = cursor
      cursor.next()
      if (cursor.keyLength < 0) throw new Malformed("a record has no key")
      const key = bytes.toString("latin1", cursor.keyAt, cursor.keyAt + cursor.keyLength)
      const place = this.#places.get(key)
      if (place === undefined) this.#places.set(key, { cursor, position })
      else {
        place.cursor = cursor
        place.position = position
      }
    }
    return this
  }

  *[Symbol.iterator](): Generator<RecordBytes, void> {
    for (const { cursor, position } of this.#places.values()) {
      cursor.position = position
      cursor.next()
      const { bytes, keyAt, keyLength, valueAt, valueLength } = cursor
      const value = valueLength < 0 ? null : bytes.subarray(valueAt, valueAt + valueLength)
      yield { key: bytes.subarray(keyAt, keyAt + keyLength), value }
    }
  }
}
