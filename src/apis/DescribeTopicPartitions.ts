/** DescribeTopicPartitions 0. Topics come in the order of their names, a page of partitions at a time. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { guardedWithin } from "../requests/Guard.ts"
import { leadershipOf } from "../requests/nodes.ts"
import { missingTopic } from "../requests/partitions.ts"
import { each } from "../requests/refuse.ts"
import { gathering } from "../requests/repeats.ts"
import { mapping, sorting, type Steps } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { DescribeTopicPartitions, OPERATIONS_NOT_ASKED } from "../schema/messages/topics.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import type { Rights } from "../security/state/Rights.ts"
import { Settings } from "../services/Settings.ts"
import { type LiveTopic, Topics } from "../services/Topics.ts"

type Request = RequestOf<typeof DescribeTopicPartitions>
type Response = ResponseOf<typeof DescribeTopicPartitions>
type Entry = Response["topics"][number]

const refused = (
  name: string,
  errorCode: ErrorCode,
  topicAuthorizedOperations: number = OPERATIONS_NOT_ASKED
): Entry => ({
  name,
  errorCode,
  topicId: NO_UUID,
  isInternal: false,
  partitions: [],
  topicAuthorizedOperations
})

const described = (topic: LiveTopic, from: number, upTo: number, rights: Rights): Entry => ({
  name: topic.name,
  topicId: topic.id,
  isInternal: topic.isInternal,
  partitions: topic.partitions.slice(from, upTo).map(leadershipOf),
  topicAuthorizedOperations: rights.operationsOn("Topic", topic.name)
})

export default define(DescribeTopicPartitions, {
  guard: guardedWithin,
  refuse: ({ topics }, errorCode) => ({
    topics: each(topics, {
      errorCode,
      topicId: NO_UUID,
      isInternal: false,
      partitions: [],
      topicAuthorizedOperations: OPERATIONS_NOT_ASKED
    })
  }),
  isAdministrative: true,
  serve: Effect.gen(function*() {
    const topics = yield* Topics
    const settings = yield* Settings

    function* paging(request: Request, rights: Rights): Steps<Response> {
      const asked = yield* gathering(request.topics, ({ name }) => name)
      const { cursor } = request
      if (cursor !== null && (cursor.partitionIndex < 0 || (asked.size > 0 && !asked.has(cursor.topicName)))) {
        return { topics: yield* mapping(asked.keys(), (name) => refused(name, ErrorCode.InvalidRequest)) }
      }

      const names = [...(asked.size > 0 ? asked : topics.byName).keys()].filter((name) =>
        name >= (cursor?.topicName ?? "")
      )
      const entries: Array<Entry> = []
      let room = Math.max(
        1,
        Math.min(request.responsePartitionLimit, settings.current["max.request.partition.size.limit"])
      )
      for (const topicName of yield* sorting(names)) {
        yield 2 + 2 * rights.cost
        if (asked.size === 0 && !(topics.byName.has(topicName) && rights.has("Describe", "Topic", topicName))) continue
        if (room === 0) return { topics: entries, nextCursor: { topicName, partitionIndex: 0 } }
        if (!rights.may("Describe", "Topic", topicName)) {
          entries.push(refused(topicName, ErrorCode.TopicAuthorizationFailed))
          continue
        }
        const topic = topics.byName.get(topicName)
        if (topic === undefined) {
          entries.push(refused(topicName, missingTopic(topicName).errorCode, rights.operationsOn("Topic", topicName)))
          continue
        }
        const from = topicName === cursor?.topicName ? cursor.partitionIndex : 0
        const upTo = from + room
        const entry = described(topic, from, upTo, rights)
        entries.push(entry)
        if (upTo < topic.partitions.length) return { topics: entries, nextCursor: { topicName, partitionIndex: upTo } }
        room -= entry.partitions.length
      }
      return { topics: entries }
    }

    return (request, { rights }) => inTurns(paging(request, rights))
  })
})
