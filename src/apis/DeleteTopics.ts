/** DeleteTopics 1–6. An internal topic cannot be deleted, since a coordinator's state lives in it. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { amend, DENIED } from "../requests/Guard.ts"
import { isRefusal, topicById, topicByName } from "../requests/partitions.ts"
import { each } from "../requests/refuse.ts"
import { gathering } from "../requests/repeats.ts"
import { inChunks, mapping } from "../runtime/Steps.ts"
import { forEachInTurns, inTurns } from "../runtime/turns.ts"
import { DeleteTopics } from "../schema/messages/topics.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import { Settings } from "../services/Settings.ts"
import { type LiveTopic, Topics } from "../services/Topics.ts"

type Asked = RequestOf<typeof DeleteTopics>["topics"][number]
type Deleted = ResponseOf<typeof DeleteTopics>["responses"][number]

interface Choice {
  readonly asked: Asked
  readonly topic: LiveTopic | Refusal
}

const DISABLED_CODE_SINCE = 3
/** Each commit costs syncs and a look at every folder. This many fit in the room that a full disk has in reserve. */
const TOPICS_PER_COMMIT = 200

const keyOf = ({ name, topicId }: Asked): string => `${topicId} ${name}`

export default define(DeleteTopics, {
  guard: (request, gate) => {
    const { rights } = gate
    if (rights.has("Delete", "Cluster")) return gate.pass(request)
    const verdict = request.topics.length > 0
      ? gate.passTopics(request, "Delete")
      : gate.passAllowed(request, "topicNames", DENIED.Topic, (name) => rights.may("Delete", "Topic", name))
    // One who may see a topic is told the name behind its id, or that it does not exist.
    return amend(verdict, ({ responses }) => ({
      responses: responses.map((deleted) => {
        const name = deleted.errorCode === DENIED.Topic ? gate.nameOf(deleted) : undefined
        if (name === undefined || !gate.sees(name)) return deleted
        return gate.exists(name) ? { ...deleted, name } : { name, errorCode: ErrorCode.UnknownTopicOrPartition }
      })
    }))
  },
  refuse: ({ topicNames, topics }, errorCode) => ({
    responses: each([...topics, ...topicNames.map((name) => ({ name }))], { errorCode })
  }),
  isAdministrative: true,
  serve: Effect.gen(function*() {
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

    const deleteTogether = Effect.fnUntraced(function*(choices: ReadonlyArray<Choice>) {
      const doomed = choices.flatMap(({ topic }) => isRefusal(topic) ? [] : topic)
      const failure = yield* Effect.match(topics.remove(...doomed), {
        onFailure: (why) => why,
        onSuccess: () => undefined
      })
      return choices.map(({ asked, topic }): Deleted => {
        const outcome = isRefusal(topic) ? topic : failure ?? topic
        return isRefusal(outcome)
          ? { ...asked, errorCode: outcome.errorCode, errorMessage: outcome.errorMessage }
          : { name: outcome.name, topicId: outcome.id }
      })
    })

    return Effect.fnUntraced(function*(request, { version }) {
      const all = [...request.topics, ...request.topicNames.map((name) => ({ name, topicId: NO_UUID }))]
      const mentions = yield* inTurns(gathering(all, keyOf))
      const choices = yield* inTurns(mapping(mentions.values(), ({ 0: asked, length }) => ({
        asked,
        topic: length > 1
          ? refusal(ErrorCode.InvalidRequest, "The request names this topic twice")
          : choose(asked, version)
      })))
      const deleted = yield* forEachInTurns(inChunks(choices, TOPICS_PER_COMMIT), deleteTogether, TOPICS_PER_COMMIT)
      return { responses: deleted.flat() }
    })
  })
})
