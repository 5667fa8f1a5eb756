/** Kafka's protocol as a Processor runs it. Workers import this module by URL. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { Reader } from "../runtime/Reader.ts"
import type { Door } from "../schema/credentials.ts"
import {
  apiKeyOf,
  beginResponse,
  decodeRequest,
  encodeResponse,
  type KafkaRequest,
  type KafkaResponse,
  requestCodec,
  servedApi
} from "../schema/messages/envelope.ts"
import { Produce } from "../schema/messages/records.ts"
import type { ByteCrossing, Protocol } from "../schema/network/Protocol.ts"
import { inspectBatch, type Inspection, soundBatch } from "../schema/records/inspectBatch.ts"
import type { RequestOf } from "../schema/wire/Api.ts"

export interface KafkaProtocolOptions {
  readonly expandedBytesMax: number
  /** The listeners that have TLS or SASL. */
  readonly doors?: ReadonlyArray<Door>
}

/** A request takes one more place in the requestQueue for each so many bytes of fields, and of expanded records. */
const FIELD_BYTES_PER_CREDIT = 2048
const EXPANDED_BYTES_PER_CREDIT = 1024 * 1024

/** Once they are read, fields take many times their bytes. */
const WIDE_BYTES_MAX = 32 * 1024 * 1024

const batchesOf = ({ apiKey, body }: KafkaRequest): Array<Uint8Array | null> => {
  const batches: Array<Uint8Array | null> = []
  if (apiKey !== Produce.key) return batches
  for (const topic of (body as RequestOf<typeof Produce>).topicData) {
    for (const { records } of topic.partitionData) batches.push(records)
  }
  return batches
}

/** Once a request has expanded past the bound in all, its other compressed batches get no room to expand. */
const inspectAll = (request: KafkaRequest, expandedBytesMax: number): Array<Inspection> => {
  let expandedBytes = 0
  return batchesOf(request).map((records) => {
    const inspection = inspectBatch(records, request.version, expandedBytes < expandedBytesMax ? expandedBytesMax : 0)
    expandedBytes += inspection.expandedBytes
    return inspection
  })
}

const asBytes: ByteCrossing<KafkaRequest, KafkaResponse> = {
  beginEncoding: beginResponse,

  packFindings: ({ inspections = [] }, parcel) => {
    parcel.push(inspections.length)
    for (const each of inspections) {
      if (each.faultStage !== null) parcel.push(each)
      else parcel.push(each.expandedBytes, each.minTimestamp, each.maxTimestamp, each.hasKeylessRecord)
    }
  },

  reread: (frame, next) => {
    const request = requestCodec.read(new Reader(frame, Infinity))
    const inspections: Array<Inspection> = []
    for (let left = next<number>(); left > 0; left--) {
      const first = next<Inspection | number>()
      inspections.push(typeof first === "number" ? soundBatch(first, next(), next(), next()) : first)
    }
    request.inspections = inspections
    return request
  }
}

export default ({ doors = [], expandedBytesMax }: KafkaProtocolOptions): Protocol<KafkaRequest, KafkaResponse> => ({
  decode: (frame) => {
    const decoded = decodeRequest(frame)
    if (Result.isSuccess(decoded) && decoded.success.apiKey === Produce.key) {
      decoded.success.inspections = inspectAll(decoded.success, expandedBytesMax)
    }
    return decoded
  },

  joinsRun: (frame) => apiKeyOf(frame) === Produce.key,

  weigh: (request, frameBytes) => {
    const fieldBytes = batchesOf(request).reduce((left, records) => left - (records?.length ?? 0), frameBytes)
    const expandedBytes = request.inspections?.reduce((sum, each) => sum + each.expandedBytes, 0) ?? 0
    return 1 + Math.floor(fieldBytes / FIELD_BYTES_PER_CREDIT + expandedBytes / EXPANDED_BYTES_PER_CREDIT)
  },

  wideBytesMax: WIDE_BYTES_MAX,

  nameOf: ({ apiKey }) => servedApi(apiKey).name,

  encode: encodeResponse,

  asBytes,

  // A broker whose listeners are all plain never loads this.
  sessions: doors.length === 0
    ? undefined
    : Effect.map(
      Effect.promise(() => import("../security/sessions.ts")),
      ({ sessionsFor }) => sessionsFor(doors)
    )
})
