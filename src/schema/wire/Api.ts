/**
 * How a message and an API are declared. One declaration of a message yields its type, its codec for each version, and
 * its Schema. An API is a request and its response, with a key and a range of versions.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaTransformation from "effect/SchemaTransformation"
import { Malformed, Reader } from "../../runtime/Reader.ts"
import { type Codec, type Decoded, type Encodable, type Fields, structCodec } from "./Field.ts"
import { Writer } from "./Writer.ts"

/** Array elements in one message, at all depths together. */
export const MESSAGE_ELEMENTS_MAX = 250_000

/**
 * The public face of a byte codec. The codec is the validation, so the Schema does not walk the value again, and
 * malformed bytes become a `SchemaError`.
 */
export const schemaOf = <A>(name: string, codec: Codec<A, never>): Schema.Codec<A, Uint8Array> =>
  Schema.Uint8Array.pipe(Schema.decodeTo(
    Schema.declare((value): value is A => value !== undefined, { identifier: name }),
    SchemaTransformation.transformEffect({
      decode: (bytes: Uint8Array) => {
        try {
          return Effect.succeed(codec.read(new Reader(bytes, MESSAGE_ELEMENTS_MAX)))
        } catch (error) {
          if (!(error instanceof Malformed)) throw error
          return Effect.fail(new SchemaIssue.InvalidValue({ message: `Malformed ${name}: ${error.message}` }))
        }
      },
      encode: (value: A) => {
        const writer = new Writer()
        codec.write(writer, value as never)
        return Effect.succeed(writer.toBytes())
      }
    })
  ))

export interface Message<F extends Fields> {
  readonly fields: F
  /** Built on first use. */
  codec(version: number): Codec<Decoded<F>, Encodable<F>>
  schema(version: number): Schema.Codec<Decoded<F>, Uint8Array>
}

export const message = <F extends Fields>(name: string, flexibleSince: number, fields: F): Message<F> => {
  const codecs: Array<Codec<Decoded<F>, Encodable<F>> | undefined> = []
  const schemas: Array<Schema.Codec<Decoded<F>, Uint8Array> | undefined> = []
  const codec: Message<F>["codec"] = (version) =>
    codecs[version] ??= structCodec(fields, { version, flexible: version >= flexibleSince })
  return { fields, codec, schema: (version) => schemas[version] ??= schemaOf(name, codec(version)) }
}

interface ApiHead {
  readonly name: string
  readonly key: number
  /** The lowest and highest versions served. */
  readonly versions: readonly [number, number]
  /** `Infinity` where no version is flexible. */
  readonly flexibleSince: number
}

/** A request and its response. */
export interface Api<Request extends Fields = Fields, Response extends Fields = Fields> extends ApiHead {
  readonly request: Message<Request>
  readonly response: Message<Response>
}

export type RequestOf<A extends Api> = Decoded<A["request"]["fields"]>
export type ResponseOf<A extends Api> = Encodable<A["response"]["fields"]>

export const api = <Request extends Fields, Response extends Fields>(
  declaration: ApiHead & { readonly request: Request; readonly response: Response }
): Api<Request, Response> => ({
  ...declaration,
  request: message(`${declaration.name} request`, declaration.flexibleSince, declaration.request),
  response: message(`${declaration.name} response`, declaration.flexibleSince, declaration.response)
})
