/** Builds the codec of one version of a struct: its plain fields in order, then its tagged ones. */
import { isDeepStrictEqual } from "node:util"
import { compileFunction } from "node:vm"
import type { Codec, Decoded, Encodable, Fields, Layout } from "./Field.ts"
import { Malformed, type Reader } from "./Reader.ts"
import { Writer } from "./Writer.ts"

const TAGGED_FIELDS_MAX = 10_000

type Values = Record<string, unknown>

interface Member {
  readonly name: string
  readonly tag: number
  readonly fallback: unknown
  readonly codec: Codec<unknown>
}

const UNTAGGED = -1

const readTagged = (reader: Reader, members: ReadonlyArray<Member>, values: Values): void => {
  const count = reader.unsignedVarint()
  if (count > TAGGED_FIELDS_MAX) throw new Malformed(`a struct has ${count} tagged fields`)
  reader.expect(count)
  for (let index = 0; index < count; index++) {
    const tag = reader.unsignedVarint()
    const length = reader.unsignedVarint()
    const end = reader.position + length
    const member = members.find((candidate) => candidate.tag === tag)
    if (member !== undefined) values[member.name] = member.codec.read(reader)
    reader.skip(end - reader.position)
  }
}

const writeTagged = (writer: Writer, members: ReadonlyArray<Member>, values: Values): void => {
  if (members.length === 0) return writer.int8(0)
  const present = members.filter(({ fallback, name }) =>
    values[name] !== undefined && !isDeepStrictEqual(values[name], fallback)
  )
  writer.unsignedVarint(present.length)
  for (const { codec, name, tag } of present) {
    const content = new Writer()
    codec.write(content, values[name])
    const bytes = content.toBytes()
    writer.unsignedVarint(tag)
    writer.unsignedVarint(bytes.length)
    writer.copy(bytes)
  }
}

export const structFallback = <F extends Fields>(fields: F): Decoded<F> =>
  Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.spec.fallback])) as Decoded<F>

/**
 * The codec is compiled from source text, so that V8 sees each struct's own property names and inlines their codecs: a
 * loop over the members takes several times as long. The text holds only names from our declarations.
 */
export const structCodec = <F extends Fields>(fields: F, layout: Layout): Codec<Decoded<F>, Encodable<F>> => {
  const members = Object.entries(fields).filter(([, field]) => field.isIn(layout)).map(([name, field]): Member => ({
    name,
    tag: field.spec.tag ?? UNTAGGED,
    fallback: field.spec.fallback,
    codec: field.codecFor(layout)
  }))
  const plain = members.filter(({ tag }) => tag === UNTAGGED)
  const tagged = members.filter(({ tag }) => tag !== UNTAGGED).toSorted((a, b) => a.tag - b.tag)
  const codecs = Object.fromEntries(plain.map(({ codec, name }) => [name, codec]))

  const reads = Object.keys(fields).map((name) =>
    `${name}: ${name in codecs ? `codecs.${name}.read(reader)` : `fallbacks.${name}`}`
  )
  const writes = plain.map(({ name }) =>
    `codecs.${name}.write(writer, values.${name} === undefined ? fallbacks.${name} : values.${name})`
  )
  const source = `return {
    read(reader) {
      const values = { ${reads.join(", ")} }
      ${layout.flexible ? "readTagged(reader, tagged, values)" : ""}
      return values
    },
    write(writer, values) {
      ${writes.join("; ")}
      ${layout.flexible ? "writeTagged(writer, tagged, values)" : ""}
    }
  }`
  const scope = { codecs, fallbacks: structFallback(fields), tagged, readTagged, writeTagged }
  return Reflect.apply(compileFunction(source, Object.keys(scope)), undefined, Object.values(scope)) as never
}
