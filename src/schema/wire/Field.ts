/** A field of a wire message: its type, the versions that have it, and how to build its codec for one of them. */
import type { Reader } from "./Reader.ts"
import type { Writer } from "./Writer.ts"

/** One version of a message. Flexible versions have varint lengths and tagged fields. */
export interface Layout {
  readonly version: number
  readonly flexible: boolean
}

export interface Codec<Out, In = Out> {
  read(reader: Reader): Out
  write(writer: Writer, value: In): void
}

export interface FieldSpec<Out, In> {
  /** Builds the codec. `nullable` says whether this version lets a length be null. */
  codec(layout: Layout, nullable: boolean): Codec<Out, In>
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

  isIn({ flexible, version }: Layout): boolean {
    const { since = 0, tag, until = Infinity } = this.spec
    return version >= since && version <= until && (flexible || tag === undefined)
  }

  codecFor(layout: Layout): Codec<Out, In> {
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
