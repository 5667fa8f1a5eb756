/** The protocol's types, from which messages are declared. */
import { Malformed, type Reader } from "../../runtime/Reader.ts"
import { byteLengthOf, type Slice } from "../Slice.ts"
import {
  type Codec,
  type Decoded,
  type Encodable,
  Field,
  type Fields,
  structCodec,
  structFallback,
  type WireLayout
} from "./Field.ts"
import type { Writer } from "./Writer.ts"

const STRING_BYTES_MAX = 0x7fff
/** The shorter arrays that follow a full step are not worth one of their own. */
const SHORT_ARRAY_LENGTH_MAX = 8
const UUID_BYTES = 16
const NO_BYTES: Uint8Array = new Uint8Array(0)

/** Ids are held in the text form that Kafka prints. This one is all zeros, and means "absent". */
export const NO_UUID = "AAAAAAAAAAAAAAAAAAAAAA"

const fixed = <A>(fallback: A, read: Codec<A>["read"], write: Codec<A>["write"]): Field<A> =>
  new Field({ fallback, codec: () => ({ read, write }) })

export const int8 = fixed(0, (reader) => reader.int8(), (writer, value) => writer.int8(value))
export const int16 = fixed(0, (reader) => reader.int16(), (writer, value) => writer.int16(value))
export const int32 = fixed(0, (reader) => reader.int32(), (writer, value) => writer.int32(value))
export const int64 = fixed(0, (reader) => reader.int64(), (writer, value) => writer.int64(value))
export const float64 = fixed(0, (reader) => reader.float64(), (writer, value) => writer.float64(value))
export const boolean = fixed(false, (reader) => reader.int8() !== 0, (writer, value) => writer.int8(value ? 1 : 0))
export const uuid = fixed(
  NO_UUID,
  (reader) => reader.text(UUID_BYTES, "base64url"),
  (writer, value) => writer.text(value, UUID_BYTES, "base64url")
)

const compactLength: Codec<number> = {
  read: (reader) => reader.unsignedVarint() - 1,
  write: (writer, length) => writer.unsignedVarint(length + 1)
}

interface Content<Out, In> {
  lengthOf(value: In): number
  read(reader: Reader, length: number): Out
  write(writer: Writer, value: In, length: number): void
}

/** A length and then its content. A negative length is null. */
const sized = <Out, In>(
  empty: Out,
  classicLength: Field<number>,
  contentFor: (layout: WireLayout) => Content<Out, In>
): Field<Out, In> =>
  new Field({
    fallback: empty,
    codec: (layout, nullable) => {
      const prefix = layout.flexible ? compactLength : classicLength.codecFor(layout)
      const content = contentFor(layout)
      return {
        read: (reader) => {
          const length = prefix.read(reader)
          if (length >= 0) return content.read(reader, length)
          if (nullable) return null as Out
          throw new Malformed("a field that cannot be null is null")
        },
        write: (writer, value) => {
          if (value === null) return prefix.write(writer, nullable ? -1 : 0)
          const length = content.lengthOf(value)
          prefix.write(writer, length)
          content.write(writer, value, length)
        }
      }
    }
  })

export const string = sized<string, string>("", int16, () => ({
  // An error message that quotes a long name is cut rather than allowed to break the response.
  lengthOf: (value) => Math.min(Buffer.byteLength(value), STRING_BYTES_MAX),
  read: (reader, length) => {
    if (length > STRING_BYTES_MAX) throw new Malformed(`a string has ${length} bytes`)
    return reader.text(length)
  },
  write: (writer, value, length) => {
    if (length < STRING_BYTES_MAX) writer.text(value, length)
    else writer.copy(Buffer.from(value).subarray(0, length))
  }
}))

const opaque = (read: (reader: Reader, length: number) => Uint8Array): Field<Uint8Array> =>
  sized<Uint8Array, Uint8Array>(NO_BYTES, int32, () => ({
    lengthOf: (value) => value.length,
    read,
    write: (writer, value) => writer.copy(value)
  }))

/** Copied out of the frame, so that keeping the value does not keep the frame. */
export const bytes = opaque((reader, length) => reader.view(length).slice())

/** Record batches on their way in: a view of the frame. */
export const records = opaque((reader, length) => reader.view(length))

/** Record batches on their way out, left where they are until they are sent. */
export const recordSlices = sized<Uint8Array, ReadonlyArray<Slice> | Uint8Array>(NO_BYTES, int32, () => ({
  lengthOf: (value) => value instanceof Uint8Array ? value.length : byteLengthOf(value),
  read: (reader, length) => reader.view(length),
  write: (writer, value) => {
    if (value instanceof Uint8Array) writer.copy(value)
    else for (const slice of value) writer.insert(slice)
  }
}))

export const struct = <F extends Fields>(fields: F): Field<Decoded<F>, Encodable<F>> =>
  new Field({
    fallback: structFallback(fields),
    codec: (layout, nullable) => {
      const codec = structCodec(fields, layout)
      if (!nullable) return codec
      // A struct has no length, so a byte says whether it is there.
      return {
        read: (reader) => reader.int8() < 0 ? null as never : codec.read(reader),
        write: (writer, value) => {
          writer.int8(value === null ? -1 : 1)
          if (value !== null) codec.write(writer, value)
        }
      }
    }
  })

export const arrayOf = <Out, In>(element: Field<Out, In>): Field<ReadonlyArray<Out>, ReadonlyArray<In>> =>
  sized<ReadonlyArray<Out>, ReadonlyArray<In>>([], int32, (layout) => {
    const codec = element.codecFor(layout)
    const writeFrom = (writer: Writer, values: ReadonlyArray<In>, start: number): number => {
      const mayStop = values.length > SHORT_ARRAY_LENGTH_MAX
      let index = start
      while (index < values.length && !(mayStop && writer.hasDoneEnough)) codec.write(writer, values[index++])
      return index
    }
    const putOff = (writer: Writer, values: ReadonlyArray<In>, start: number): void =>
      writer.putOff((later) => {
        const end = writeFrom(later, values, start)
        if (end < values.length) putOff(later, values, end)
      })
    return {
      lengthOf: (values) => values.length,
      read: (reader, length) => {
        reader.expect(length)
        // Pushed one by one: an array with holes is several times slower to pass between threads.
        const values: Array<Out> = []
        for (let index = 0; index < length; index++) values.push(codec.read(reader))
        return values
      },
      write: (writer, values) => {
        const end = writeFrom(writer, values, 0)
        // A copy, since the length is already written.
        if (end < values.length) putOff(writer, values.slice(), end)
      }
    }
  })

/** An array of structs. */
export const array = <F extends Fields>(fields: F): Field<ReadonlyArray<Decoded<F>>, ReadonlyArray<Encodable<F>>> =>
  arrayOf(struct(fields))
