/** Metadata 0–13. Unlike Kafka, it answers with a topic that it has just created, so a first send needs no retry. */
import * as Effect from "effect/Effect"
import { isInternalTopic, topicNameFault } from "../core/log/topicNames.ts"
import { Metadata, OPERATIONS_NOT_ASKED } from "../schema/messages/Metadata.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import { Catalog } from "../services/log/Catalog.ts"
import { LEADER_EPOCH, type LiveTopic, Topics } from "../services/log/Topics.ts"
import { parked } from "../services/network/Router.ts"
import { Settings } from "../services/Settings.ts"
import { advertisedNode } from "./advertisedNode.ts"
import { type Call, endpoint } from "./Endpoint.ts"
import { CLUSTER_OPERATIONS, TOPIC_OPERATIONS } from "./operations.ts"

type Request = RequestOf<typeof Metadata>
type Response = ResponseOf<typeof Metadata>
type Described = Response["topics"][number]

const BY_ID_SINCE = 12

export const metadata = endpoint(
  Metadata,
  Effect.gen(function*() {
    const topics = yield* Topics
    const settings = yield* Settings
    const { clusterId } = yield* Catalog
    const nodeId = settings.current["node.id"]
    const replicas = [nodeId]

    // Responses that travel together share these, so many requests for a wide topic cost little more than one.
    const descriptions = new WeakMap<LiveTopic, Described>()
    topics.onChange((topic) => descriptions.delete(topic))

    const describe = (topic: LiveTopic): Described => {
      const described = descriptions.get(topic) ?? {
        name: topic.name,
        topicId: topic.id,
        isInternal: topic.isInternal,
        partitions: topic.partitions.map(({ index }) => ({
          partitionIndex: index,
          leaderId: nodeId,
          leaderEpoch: LEADER_EPOCH,
          replicaNodes: replicas,
          isrNodes: replicas
        }))
      }
      descriptions.set(topic, described)
      return described
    }

    const byId = (topicId: string): Described => {
      const topic = topics.byId.get(topicId)
      return topic === undefined ? { errorCode: ErrorCode.UnknownTopicId, name: null, topicId } : describe(topic)
    }

    const byName = (name: string, errorCode: ErrorCode = ErrorCode.UnknownTopicOrPartition): Described => {
      const topic = topics.byName.get(name)
      if (topic !== undefined) return describe(topic)
      const isLegal = topicNameFault(name) === undefined
      return { errorCode: isLegal ? errorCode : ErrorCode.InvalidTopic, name, isInternal: isInternalTopic(name) }
    }

    /** An internal topic is made by its coordinator, which knows its settings. */
    const isCreatable = (name: string): boolean =>
      !topics.byName.has(name) && topicNameFault(name) === undefined && !isInternalTopic(name)

    const createIfMissing = (name: string): Effect.Effect<Described> => {
      if (!isCreatable(name)) return Effect.succeed(byName(name))
      if (settings.current["default.replication.factor"] > 1) {
        return Effect.succeed(byName(name, ErrorCode.InvalidReplicationFactor))
      }
      return Effect.match(topics.create({ name, partitionCount: settings.current["num.partitions"], overrides: {} }), {
        onFailure: ({ errorCode }) => byName(name, errorCode),
        onSuccess: () => byName(name)
      })
    }

    const respond = (request: Request, { client }: Call, described: ReadonlyArray<Described>): Response => ({
      brokers: [advertisedNode(settings.current, client)],
      clusterId,
      controllerId: nodeId,
      topics: request.includeTopicAuthorizedOperations
        ? described.map((topic) => ({ ...topic, topicAuthorizedOperations: TOPIC_OPERATIONS }))
        : described,
      clusterAuthorizedOperations: request.includeClusterAuthorizedOperations
        ? CLUSTER_OPERATIONS
        : OPERATIONS_NOT_ASKED
    })

    return (request, call) => {
      const asked = request.topics
      const answer = (described: ReadonlyArray<Described>): Response => respond(request, call, described)
      if (asked === null || (asked.length === 0 && call.version === 0)) {
        return Effect.succeed(answer(Array.from(topics.byName.values(), describe)))
      }

      const ids = new Set(asked.map(({ topicId }) => topicId).filter((topicId) => topicId !== NO_UUID))
      if (call.version < BY_ID_SINCE && (ids.size > 0 || asked.some(({ name }) => name === null))) {
        const refused = asked.map((topic) => ({ ...topic, errorCode: ErrorCode.InvalidRequest }))
        return Effect.succeed({ brokers: [], topics: refused })
      }
      // As in Kafka, one id makes the whole request one by id.
      if (ids.size > 0) return Effect.succeed(answer(Array.from(ids, byId)))

      const names = [...new Set(asked.map(({ name }) => name ?? ""))]
      const mayCreate = request.allowAutoTopicCreation && settings.current["auto.create.topics.enable"]
      return Effect.succeed(
        mayCreate && names.some(isCreatable)
          ? parked(Effect.map(Effect.forEach(names, createIfMissing), answer))
          : answer(names.map((name) => byName(name)))
      )
    }
  })
)
