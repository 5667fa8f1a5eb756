/** A coordinator's record as stored: the key opens with the record's type, and the value with its version. */
import type { Fields } from "../wire/Field.ts"
import type { Message } from "../wire/Message.ts"
import { Malformed, Reader } from "../wire/Reader.ts"
import { Writer } from "../wire/Writer.ts"

export interface RecordBytes {
  readonly key: Uint8Array
  /** Null is a tombstone. */
  readonly value: Uint8Array | null
}

export const writePrefixed = (prefix: number, layout: Message<Fields>, version: number, value: object): Uint8Array => {
  const writer = new Writer()
  writer.int16(prefix)
  layout.codec(version).write(writer, value as never)
  return writer.toBytes()
}

/** Throws `Malformed`. */
export const readVersioned = (bytes: Uint8Array, layout: Message<Fields>, latest: number): object => {
  const reader = new Reader(bytes, Infinity)
  const version = reader.int16()
  if (version < 0 || version > latest) throw new Malformed(`a record has unknown version ${version}`)
  return layout.codec(version).read(reader)
}
