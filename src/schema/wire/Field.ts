/**
 * A field of a wire message: its type, and the versions that have it. From the fields of a struct, this builds the
 * codec of any one version.
 */
import { isDeepStrictEqual } from "node:util"
import { compileFunction } from "node:vm"
import { Malformed, type Reader } from "../../runtime/Reader.ts"
import { Writer } from "./Writer.ts"

/** One version of a message. Flexible versions have varint lengths and tagged fields. */
export interface WireLayout {
  readonly version: number
  readonly flexible: boolean
}

export interface Codec<Out, In = Out> {
  read(reader: Reader): Out
  write(writer: Writer, value: In): void
}

interface FieldSpec<Out, In> {
  /** Builds the codec. `nullable` says whether this version lets a length be null. */
  codec(layout: WireLayout, nullable: boolean): Codec<Out, In>
  /** What is read where a version lacks the field, and written where a value omits it. */
  readonly fallback: Out
  readonly since?: number
  readonly until?: number
  readonly nullableSince?: number
  readonly tag?: number
}

/** `Out` is what decoding gives and `In` what encoding takes. An `Optional` field may be left out when encoding. */
export class Field<Out, In = Out, Optional extends boolean = false> {
  declare readonly optional: Optional
  readonly spec: FieldSpec<Out, In>

  constructor(spec: FieldSpec<Out, In>) {
    this.spec = spec
  }

  since(version: number): Field<Out, In, Optional> {
    return new Field({ ...this.spec, since: version })
  }

  until(version: number): Field<Out, In, Optional> {
    return new Field({ ...this.spec, until: version })
  }

  /** For strings, bytes and arrays. Versions before `since` write null as empty. */
  nullable(since: number = 0): Field<Out | null, In | null, Optional> {
    return new Field<Out | null, In | null, Optional>({ ...this.spec, nullableSince: since })
  }

  /** Gives the field a default. */
  or(fallback: Out): Field<Out, In, true> {
    return new Field({ ...this.spec, fallback })
  }

  /** A tagged field, which is left out while it holds its default. */
  tagged(tag: number): Field<Out, In, true> {
    return new Field({ ...this.spec, tag })
  }

  isIn({ flexible, version }: WireLayout): boolean {
    const { since = 0, tag, until = Infinity } = this.spec
    return version >= since && version <= until && (flexible || tag === undefined)
  }

  codecFor(layout: WireLayout): Codec<Out, In> {
    return this.spec.codec(layout, layout.version >= (this.spec.nullableSince ?? Infinity))
  }
}

export type Fields = { readonly [name: string]: Field<unknown, unknown, boolean> }

type InOf<F> = F extends { readonly spec: FieldSpec<unknown, infer In> } ? In : never
type OptionalKeys<F extends Fields> = { [K in keyof F]: F[K]["optional"] extends true ? K : never }[keyof F]

/** A struct as decoding gives it: every field is there. */
export type Decoded<F extends Fields> = { readonly [K in keyof F]: F[K]["spec"]["fallback"] }

/** A struct as encoding takes it. */
export type Encodable<F extends Fields> =
  & { readonly [K in Exclude<keyof F, OptionalKeys<F>>]: InOf<F[K]> }
  & { readonly [K in OptionalKeys<F>]?: InOf<F[K]> | undefined }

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
 * The codec of one version of a struct: its plain fields in order, then its tagged ones.
 *
 * It is compiled from source text, so that V8 sees each struct's own property names and inlines their codecs: a loop
 * over the members takes several times as long. The text holds only names from our declarations.
 */
export const structCodec = <F extends Fields>(fields: F, layout: WireLayout): Codec<Decoded<F>, Encodable<F>> => {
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
