/** DeleteTopics 1–6. An internal topic cannot be deleted, since a coordinator's state lives in it. */
import * as Effect from "effect/Effect"
import { DeleteTopics } from "../schema/messages/DeleteTopics.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../schema/wire/Refusal.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import { type LiveTopic, Topics } from "../services/log/Topics.ts"
import { parked } from "../services/network/Router.ts"
import { Settings } from "../services/Settings.ts"
import { endpoint } from "./Endpoint.ts"
import { isRefusal, topicById, topicByName } from "./findPartition.ts"
import { repeatsAmong } from "./repeats.ts"

type Asked = RequestOf<typeof DeleteTopics>["topics"][number]
type Deleted = ResponseOf<typeof DeleteTopics>["responses"][number]

const DISABLED_CODE_SINCE = 3

const keyOf = ({ name, topicId }: Asked): string => `${topicId} ${name}`

export const deleteTopics = endpoint(
  DeleteTopics,
  Effect.gen(function*() {
    const topics = yield* Topics
    const settings = yield* Settings

    const choose = ({ name, topicId }: Asked, version: number): LiveTopic | Refusal => {
      if (!settings.current["delete.topic.enable"]) {
        const code = version >= DISABLED_CODE_SINCE ? ErrorCode.TopicDeletionDisabled : ErrorCode.InvalidRequest
        return refusal(code, "delete.topic.enable is false")
      }
      if ((name === null) === (topicId === NO_UUID)) {
        return refusal(ErrorCode.InvalidRequest, "Give either the topic's name or its id")
      }
      const topic = name === null ? topicById(topics, topicId) : topicByName(topics, name)
      return !isRefusal(topic) && topic.isInternal
        ? refusal(ErrorCode.InvalidRequest, "An internal topic cannot be deleted")
        : topic
    }

    return (request, { version }) => {
      const all = [...request.topics, ...request.topicNames.map((name) => ({ name, topicId: NO_UUID }))]
      const isRepeated = repeatsAmong(all.map(keyOf))
      const answer = (asked: Asked): Effect.Effect<Deleted> => {
        const topic = isRepeated(keyOf(asked))
          ? refusal(ErrorCode.InvalidRequest, "The request names this topic twice")
          : choose(asked, version)
        const removal = isRefusal(topic)
          ? Effect.fail(topic)
          : Effect.as(topics.remove(topic), { name: topic.name, topicId: topic.id })
        return Effect.catch(
          removal,
          ({ errorCode, errorMessage }) => Effect.succeed({ ...asked, errorCode, errorMessage })
        )
      }
      const once = new Map(all.map((asked) => [keyOf(asked), asked])).values()
      return Effect.succeed(parked(Effect.map(Effect.forEach(once, answer), (responses) => ({ responses }))))
    }
  })
)
