/** Holds a client to its quotas. A request is charged once it is served, and its reply says how long to wait. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Payer } from "../runtime/turns.ts"
import type { KafkaRequest, KafkaResponse } from "../schema/messages/envelope.ts"
import { Fetch, Produce } from "../schema/messages/records.ts"
import { byteLengthOf } from "../schema/Slice.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import type { Meter, Quotas } from "../services/access.ts"
import type { Client } from "../services/Router.ts"
import { type KafkaReply, mapReply, type Outcome, type Route } from "./parking.ts"

/** No longer than a client waits for an answer. What is still owed is added to the next wait. */
export const THROTTLE_MS_MAX = 30_000
/** How much of its quota one Fetch may take. More makes for long waits, and less for more batches that are cut short. */
const FETCH_SECONDS_MAX = 3
const COST_PER_MS = 1000
/** Every producer retries this code, and knows that nothing was written. */
const OVERDRAWN = { errorCode: ErrorCode.NotEnoughReplicas, errorMessage: "Far over producer_byte_rate" }

const producedBytes = ({ topicData }: RequestOf<typeof Produce>): number => {
  let bytes = 0
  for (const { partitionData } of topicData) for (const { records } of partitionData) bytes += records?.length ?? 0
  return bytes
}

const fetchedBytes = ({ responses = [] }: ResponseOf<typeof Fetch>): number => {
  let bytes = 0
  for (const { partitions } of responses) {
    for (const { records } of partitions) {
      bytes += records instanceof Uint8Array ? records.length : byteLengthOf(records ?? [])
    }
  }
  return bytes
}

const throttled = (reply: KafkaReply, owedMs: number): KafkaReply => {
  if (owedMs === 0 || reply._tag === "Close") return reply
  const throttleMs = Math.min(owedMs, THROTTLE_MS_MAX)
  if (reply._tag === "NoOp") return { _tag: "NoOp", throttleMs }
  const body = { ...reply.response.body as object, throttleTimeMs: throttleMs }
  return { _tag: "Send", response: { ...reply.response, body }, throttleMs }
}

const answered = ({ apiKey, correlationId, version }: KafkaRequest, body: object): Effect.Effect<Outcome> =>
  Effect.succeed({ _tag: "Send", response: { apiKey, version, correlationId, body } satisfies KafkaResponse })

/** Waiting no longer holds such a client to its quota: it has connected anew, or has many connections. */
const isOverdrawn = (bytes: Meter): boolean => bytes.charge(0) > THROTTLE_MS_MAX

const routeFetch = (request: KafkaRequest, bytes: Meter, route: Route): Effect.Effect<Outcome> => {
  const fetch = request.body as RequestOf<typeof Fetch>
  // Its session has not seen this request, so the consumer must start another.
  if (isOverdrawn(bytes)) {
    return answered(request, fetch.sessionEpoch > 0 ? { errorCode: ErrorCode.FetchSessionIdNotFound } : {})
  }
  const maxBytes = Math.min(fetch.maxBytes, FETCH_SECONDS_MAX * bytes.perSecond)
  return route({ ...request, body: { ...fetch, maxBytes } })
}

const routeProduce = (request: KafkaRequest, bytes: Meter, route: Route): Effect.Effect<Outcome> => {
  const produce = request.body as RequestOf<typeof Produce>
  if (!isOverdrawn(bytes)) {
    bytes.charge(producedBytes(produce))
    return route(request)
  }
  if (produce.acks === 0) {
    return Effect.succeed({ _tag: "Close", reason: "a Produce with acks=0 was far over its quota" })
  }
  const responses = produce.topicData.map(({ name, partitionData, topicId }) => ({
    name,
    topicId,
    partitionResponses: partitionData.map(({ index }) => ({ index, ...OVERDRAWN }))
  }))
  return answered(request, { responses } satisfies ResponseOf<typeof Produce>)
}

/** Apart from the request, so that parked work does not keep its frame. */
const settle = (isFetch: boolean, bytes: Meter | undefined, time: Meter | undefined) => (reply: KafkaReply) => {
  const sent = isFetch && reply._tag === "Send" ? fetchedBytes(reply.response.body as ResponseOf<typeof Fetch>) : 0
  return throttled(reply, Math.max(bytes?.charge(sent) ?? 0, time?.charge(0) ?? 0))
}

export const metered = (
  quotas: Quotas["Service"],
  clock: Clock.Clock,
  request: KafkaRequest,
  { principal }: Client,
  route: Route
): Effect.Effect<Outcome> => {
  const { apiKey, clientId } = request
  const [isProduce, isFetch] = [apiKey === Produce.key, apiKey === Fetch.key]
  const time = quotas.meterOf("request_percentage", principal, clientId)
  const bytes = isProduce || isFetch
    ? quotas.meterOf(isFetch ? "consumer_byte_rate" : "producer_byte_rate", principal, clientId)
    : undefined
  if (time === undefined && bytes === undefined) return route(request)

  const startedAt = clock.monotonicTimeNanosUnsafe()
  const routing = bytes === undefined ? route(request) : (isFetch ? routeFetch : routeProduce)(request, bytes, route)
  const paying = time === undefined
    ? routing
    : Effect.provideService(routing, Payer, (cost) => void time.charge(cost / COST_PER_MS))
  return Effect.map(paying, (outcome) => {
    time?.charge(Number(clock.monotonicTimeNanosUnsafe() - startedAt) / 1e6)
    return mapReply(outcome, settle(isFetch, bytes, time))
  })
}
