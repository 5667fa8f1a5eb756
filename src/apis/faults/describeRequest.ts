/** What faults and middleware tell requests apart by. */
import { type KafkaRequest, servedApi } from "../../schema/messages/envelope.ts"
import type { Topics } from "../../services/log/Topics.ts"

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
