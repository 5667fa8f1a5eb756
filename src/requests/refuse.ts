/** Answers a request with an error code, without doing what it asks: for all of it, or for one of its topics. */
import * as Effect from "effect/Effect"
import { type KafkaRequest, servedApi } from "../schema/messages/envelope.ts"
import { OffsetFetch } from "../schema/messages/groups.ts"
import { Fetch, Produce } from "../schema/messages/records.ts"
import { Metadata } from "../schema/messages/topics.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import type { Topics } from "../services/Topics.ts"
import { errorAnswer, joined } from "./errorAnswers.ts"
import { mapReply, type Outcome, type Route } from "./parking.ts"

// What faults and middleware tell requests apart by.

/** The ways in which requests name a topic. */
export interface TopicRef {
  readonly name?: string | null
  readonly topic?: string
  readonly topicId?: string | undefined
}

interface WithTopics {
  readonly topics?: ReadonlyArray<TopicRef> | null
  readonly topicData?: ReadonlyArray<TopicRef>
  readonly topicNames?: ReadonlyArray<string>
  readonly groups?: ReadonlyArray<WithTopics>
}

export const apiNameOf = ({ apiKey }: KafkaRequest): string => servedApi(apiKey).name

/** Empty for an id that no topic has. */
export const nameOf = (topics: Topics["Service"], { name, topic, topicId = "" }: TopicRef): string =>
  name || topic || (topics.byId.get(topicId)?.name ?? "")

const refsIn = (body: WithTopics): ReadonlyArray<TopicRef> => [
  ...body.topics ?? body.topicData ?? [],
  ...(body.topicNames ?? []).map((name) => ({ name })),
  ...(body.groups ?? []).flatMap(refsIn)
]

/** The topics that the request lists. An incremental Fetch lists only those that have changed. */
export const topicsOf = (topics: Topics["Service"], { body }: KafkaRequest): ReadonlyArray<string> =>
  refsIn(body as WithTopics).map((ref) => nameOf(topics, ref))

type Choice = (topic: TopicRef) => boolean
type Body = Readonly<Record<string, unknown>>

const withBody = (outcome: Outcome, change: (body: Body) => Body): Outcome =>
  mapReply(
    outcome,
    (reply) =>
      reply._tag === "Send"
        ? { _tag: "Send", response: { ...reply.response, body: change(reply.response.body as Body) } }
        : reply
  )

/** The client still needs the list of brokers, so the request is served, but creates nothing. */
const refuseMetadata = (request: KafkaRequest, errorCode: number, isChosen: Choice, route: Route) =>
  Effect.map(
    route({ ...request, body: { ...request.body as Body, allowAutoTopicCreation: false } }),
    (outcome) =>
      withBody(outcome, (body) => ({
        ...body,
        topics: (body as ResponseOf<typeof Metadata>).topics.map((topic) =>
          isChosen(topic as TopicRef) ? { ...topic, errorCode, partitions: [] } : topic
        )
      }))
  )

/** The request with only the topics that pass `keep`. */
const narrowed = (request: KafkaRequest, keep: Choice): KafkaRequest => {
  if (request.apiKey === Produce.key) {
    const body = request.body as RequestOf<typeof Produce>
    const isKept = body.topicData.flatMap((topic) => topic.partitionData.map(() => keep(topic)))
    return {
      ...request,
      body: { ...body, topicData: body.topicData.filter(keep) },
      inspections: (request.inspections ?? []).filter((_, at) => isKept[at])
    }
  }
  const body = request.body as {
    readonly topics?: ReadonlyArray<TopicRef>
    readonly topicNames?: ReadonlyArray<string>
  }
  return {
    ...request,
    body: {
      ...body,
      topics: body.topics?.filter(keep),
      topicNames: body.topicNames?.filter((name) => keep({ name })),
      ...request.apiKey === Fetch.key && { maxWaitMs: 0 }
    }
  }
}

/** As in Kafka, a producer that asked for no acknowledgement learns of an error only by losing its connection. */
const wantsNoAnswer = ({ apiKey, body }: KafkaRequest): boolean =>
  apiKey === Produce.key && (body as RequestOf<typeof Produce>).acks === 0

const CLOSE: Outcome = { _tag: "Close", reason: "a Produce with acks=0 was refused" }

export const refuse = (request: KafkaRequest, errorCode: number, route: Route): Effect.Effect<Outcome> => {
  const { apiKey, body, correlationId, version } = request
  if (apiKey === Metadata.key) return refuseMetadata(request, errorCode, () => true, route)
  if (wantsNoAnswer(request)) return Effect.succeed(CLOSE)
  const response = { apiKey, version, correlationId, body: errorAnswer(apiKey, body, errorCode) }
  return Effect.succeed({ _tag: "Send", response })
}

/** The request's other topics are served. */
export const refuseTopics = (
  request: KafkaRequest,
  errorCode: number,
  isChosen: Choice,
  route: Route
): Effect.Effect<Outcome> => {
  if (request.apiKey === Metadata.key) return refuseMetadata(request, errorCode, isChosen, route)
  // Its errors are those of a group.
  if (request.apiKey === OffsetFetch.key) return refuse(request, errorCode, route)
  const refused = errorAnswer(request.apiKey, narrowed(request, isChosen).body, errorCode) as Body
  const isSilent = wantsNoAnswer(request)
  return Effect.map(
    route(narrowed(request, (topic) => !isChosen(topic))),
    (outcome) => isSilent ? CLOSE : withBody(outcome, (served) => joined(served, refused))
  )
}
