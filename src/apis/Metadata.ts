/** Metadata 0–13. Unlike Kafka, it answers with a topic that it has just created, so a first send needs no retry. */
import * as Effect from "effect/Effect"
import type { Rights } from "../core/access/Rights.ts"
import { isInternalTopic, topicNameFault } from "../core/log/topicNames.ts"
import { Metadata, OPERATIONS_NOT_ASKED } from "../schema/messages/Metadata.ts"
import type { RequestOf, ResponseOf } from "../schema/wire/Api.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { NO_UUID } from "../schema/wire/types.ts"
import { Cluster } from "../services/cluster/Cluster.ts"
import { Catalog } from "../services/log/Catalog.ts"
import { type LiveTopic, Topics } from "../services/log/Topics.ts"
import { parked } from "../services/network/Router.ts"
import { Settings } from "../services/Settings.ts"
import { clusterOperations } from "./access/clusterOperations.ts"
import { sift } from "./access/sift.ts"
import { type Call, endpoint } from "./Endpoint.ts"
import { controllerAmong, leadershipOf, makeNodesFor } from "./nodes.ts"

type Request = RequestOf<typeof Metadata>
type Response = ResponseOf<typeof Metadata>
type Described = Response["topics"][number]

const BY_ID_SINCE = 12
const DENIED = ErrorCode.TopicAuthorizationFailed

const withOperations = (topic: Described, rights: Rights): Described =>
  topic.errorCode === DENIED || topic.name === null
    ? topic
    : { ...topic, topicAuthorizedOperations: rights.operationsOn("Topic", topic.name) }

export const metadata = endpoint(
  Metadata,
  Effect.gen(function*() {
    const topics = yield* Topics
    const settings = yield* Settings
    const { clusterId } = yield* Catalog
    const [cluster, nodesFor] = yield* Effect.all([Cluster, makeNodesFor])

    // Responses that travel together share these, so many requests for a wide topic cost little more than one.
    let descriptions = new WeakMap<LiveTopic, Described>()
    topics.onChange((topic) => descriptions.delete(topic))
    cluster.onChange(() => descriptions = new WeakMap())

    const describe = (topic: LiveTopic): Described => {
      const described = descriptions.get(topic) ?? {
        name: topic.name,
        topicId: topic.id,
        isInternal: topic.isInternal,
        partitions: topic.partitions.map(leadershipOf)
      }
      descriptions.set(topic, described)
      return described
    }

    const byId = (topicId: string, rights: Rights): Described => {
      const topic = topics.byId.get(topicId)
      if (topic === undefined) return { errorCode: ErrorCode.UnknownTopicId, name: null, topicId }
      return rights.may("Describe", "Topic", topic.name) ? describe(topic) : { errorCode: DENIED, name: null, topicId }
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
      if (settings.current["default.replication.factor"] > 1 && !cluster.isShared) {
        return Effect.succeed(byName(name, ErrorCode.InvalidReplicationFactor))
      }
      return Effect.match(topics.create({ name, partitionCount: settings.current["num.partitions"], overrides: {} }), {
        onFailure: ({ errorCode }) => byName(name, errorCode),
        onSuccess: () => byName(name)
      })
    }

    const brokersFor = ({ client }: Call) => {
      const brokers = nodesFor(client)
      return { brokers, clusterId, controllerId: controllerAmong(brokers) }
    }

    const respond = (request: Request, call: Call, described: ReadonlyArray<Described>): Response => ({
      ...brokersFor(call),
      topics: request.includeTopicAuthorizedOperations
        ? described.map((topic) => withOperations(topic, call.rights))
        : described,
      clusterAuthorizedOperations: request.includeClusterAuthorizedOperations
        ? clusterOperations(call.rights)
        : OPERATIONS_NOT_ASKED
    })

    return (request, call) => {
      const { rights } = call
      const asked = request.topics
      const answer = (described: ReadonlyArray<Described>): Response => respond(request, call, described)
      if (asked === null || (asked.length === 0 && call.version === 0)) {
        const visible = [...topics.byName.values()].filter(({ name }) => rights.has("Describe", "Topic", name))
        return Effect.succeed(answer(visible.map(describe)))
      }

      const ids = new Set(asked.map(({ topicId }) => topicId).filter((topicId) => topicId !== NO_UUID))
      if (call.version < BY_ID_SINCE && (ids.size > 0 || asked.some(({ name }) => name === null))) {
        const refused = asked.map((topic) => ({ ...topic, errorCode: ErrorCode.InvalidRequest }))
        return Effect.succeed({ brokers: [], topics: refused })
      }
      // As in Kafka, one id makes the whole request one by id.
      if (ids.size > 0) return Effect.succeed(answer(Array.from(ids, (id) => byId(id, rights))))

      const names = [...new Set(asked.map(({ name }) => name ?? ""))]
      const mayCreate = request.allowAutoTopicCreation && settings.current["auto.create.topics.enable"]
      const isAllowed = (name: string): boolean =>
        rights.may("Describe", "Topic", name) && (!mayCreate || topics.byName.has(name)
          || rights.has("Create", "Cluster") || rights.may("Create", "Topic", name))
      const { allowed, denied } = sift(names, isAllowed)
      const answerAll = (described: ReadonlyArray<Described>): Response =>
        answer([...described, ...denied.map((name) => ({ errorCode: DENIED, name }))])
      return Effect.succeed(
        mayCreate && allowed.some(isCreatable)
          ? parked(Effect.map(Effect.forEach(allowed, createIfMissing), answerAll))
          : answerAll(allowed.map((name) => byName(name)))
      )
    }
  })
)
