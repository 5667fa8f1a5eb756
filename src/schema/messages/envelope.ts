/** The headers around every message, and the plain data in which a request and its response cross threads. */
import * as Schema from "effect/Schema"
import { HASHED_TEXT_BYTES_MAX, Malformed, type Reader } from "../../runtime/Reader.ts"
import type { Part } from "../network/Protocol.ts"
import type { Inspection } from "../records/inspectBatch.ts"
import type { Slice } from "../Slice.ts"
import { type Api, schemaOf } from "../wire/Api.ts"
import { type Codec, structCodec } from "../wire/Field.ts"
import { string } from "../wire/types.ts"
import { Writer } from "../wire/Writer.ts"
import { apis, isTooNewApiVersions } from "./apis.ts"
import { ApiVersions } from "./cluster.ts"

interface Envelope {
  readonly apiKey: number
  readonly version: number
  readonly correlationId: number
  readonly body: unknown
}

export interface KafkaRequest extends Envelope {
  readonly clientId: string
  inspections?: ReadonlyArray<Inspection> | undefined
}

export type KafkaResponse = Envelope

export const LONG_TEXTS_MAX = 100
/** A response is wide if its fields take more than this. Records do not count, since they are not copied. */
const FIRST_STEP_BYTES = 30 * 1024

const apiByKey: ReadonlyMap<number, Api> = new Map(apis.map((api) => [api.key, api]))
/** It keeps its classic length in flexible versions too. */
const clientId = string.nullable().codecFor({ version: 0, flexible: false })
const taggedFields = structCodec({}, { version: 0, flexible: true })

export const servedApi = (apiKey: number): Api => {
  const api = apiByKey.get(apiKey)
  if (api === undefined) throw new Malformed(`API ${apiKey} is not served`)
  return api
}

const readBody = (reader: Reader, api: Api, version: number): unknown => {
  if (isTooNewApiVersions(api.key, version)) return ApiVersions.request.codec(0).read(reader)
  if (version < api.versions[0] || version > api.versions[1]) {
    throw new Malformed(`${api.name} is served at versions ${api.versions.join(" to ")}, not ${version}`)
  }
  if (version >= api.flexibleSince) taggedFields.read(reader)
  const body = api.request.codec(version).read(reader)
  if (reader.longTexts > LONG_TEXTS_MAX) {
    throw new Malformed(`over ${LONG_TEXTS_MAX} strings have more than ${HASHED_TEXT_BYTES_MAX} bytes`)
  }
  return body
}

export const requestCodec: Codec<KafkaRequest> = {
  read: (reader) => {
    const api = servedApi(reader.int16())
    const version = reader.int16()
    return {
      apiKey: api.key,
      version,
      correlationId: reader.int32(),
      clientId: clientId.read(reader) ?? "",
      body: readBody(reader, api, version),
      inspections: undefined
    }
  },
  write: (writer, request) => {
    const api = servedApi(request.apiKey)
    writer.int16(request.apiKey)
    writer.int16(request.version)
    writer.int32(request.correlationId)
    clientId.write(writer, request.clientId)
    if (request.version >= api.flexibleSince) taggedFields.write(writer, {})
    api.request.codec(request.version).write(writer, request.body as never)
  }
}

export const decodeRequest = Schema.decodeResult(schemaOf("request", requestCodec))

/** Without decoding the frame. */
export const apiKeyOf = (frame: Uint8Array): number => frame[0] << 8 | frame[1]

const writeResponse: Codec<KafkaResponse>["write"] = (writer, { apiKey, body, correlationId, version }) => {
  const api = servedApi(apiKey)
  writer.int32(correlationId)
  // A client must be able to read this one header before it knows which versions are served.
  if (version >= api.flexibleSince && apiKey !== ApiVersions.key) taggedFields.write(writer, {})
  api.response.codec(isTooNewApiVersions(apiKey, version) ? 0 : version).write(writer, body as never)
}

export const beginResponse = (response: KafkaResponse): ReadonlyArray<Part> => {
  const writer = new Writer(FIRST_STEP_BYTES)
  writeResponse(writer, response)
  return writer.toParts()
}

export const encodeResponse = (response: KafkaResponse): ReadonlyArray<Slice> => {
  const writer = new Writer()
  writeResponse(writer, response)
  return writer.toSlices()
}
