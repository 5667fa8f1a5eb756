import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { Shard } from "../../core/groups/Shard.ts"
import { isInternalTopic } from "../../core/log/topicNames.ts"
import { givenBy } from "../../schema/embedding/givenBy.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import { type BrokerError, brokerStopped } from "../../services/embedding/BrokerError.ts"
import { LocalClient } from "../../services/embedding/LocalClient.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { BatchWork } from "../../services/log/BatchWork.ts"
import { Topics } from "../../services/log/Topics.ts"
import { Settings } from "../../services/Settings.ts"
import { appendRecords } from "./appendRecords.ts"
import { type Expand, scanPartition } from "./readPartition.ts"
import { cannot } from "./refused.ts"
import { makeSubscribe } from "./subscriptions.ts"

type Client = LocalClient["Service"]

const make = Effect.gen(function*() {
  const [topics, coordinator, settings, work] = yield* Effect.all([Topics, GroupCoordinator, Settings, BatchWork])
  const clock = yield* Clock.Clock
  const stopped = yield* Effect.acquireRelease(
    Deferred.make<never, BrokerError>(),
    (deferred) => Deferred.fail(deferred, brokerStopped())
  )
  /** The host's fibers outlive the broker's, and would wait for ever for one of those. */
  const whileRunning = <A>(effect: Effect.Effect<A, BrokerError>): Effect.Effect<A, BrokerError> =>
    Effect.raceFirst(Deferred.await(stopped), effect)

  const ensureTopic: Client["ensureTopic"] = (name, options) => {
    const existing = Effect.suspend(() => Effect.fromNullishOr(topics.byName.get(name)))
    const create = Effect.suspend(() => {
      const partitionCount = options.partitions ?? settings.current["num.partitions"]
      if (isInternalTopic(name)) return Effect.fail(refusal(ErrorCode.InvalidTopic, "It is an internal topic"))
      if (!Number.isInteger(partitionCount)) return Effect.fail(refusal(ErrorCode.InvalidPartitions))
      return topics.create({ name, partitionCount, overrides: givenBy({ settings: options.settings }) })
    })
    // Creation also fails for whoever loses a race to it.
    const created = Effect.matchEffect(create, {
      onSuccess: () => Effect.mapError(existing, () => refusal(ErrorCode.UnknownTopicOrPartition)),
      onFailure: (why) => Effect.mapError(existing, () => why)
    })
    return Effect.catch(existing, () => whileRunning(cannot(`create the topic ${name}`)(created)))
  }

  const inShardOf: Client["inShardOf"] = <A>(groupId: string, decide: (shard: Shard) => A) =>
    Effect.suspend(() => coordinator.submit<A>(coordinator.shardOf(groupId), (shard, reply) => reply(decide(shard))))
      .pipe(
        Effect.flatMap((ticket) => ticket.answer),
        cannot(`reach the group ${groupId}`),
        whileRunning
      )

  const expand: Expand = (batch) => whileRunning(work.expand(batch))

  let turn = 0
  return LocalClient.of({
    topics: topics.byName,
    ensureTopic,
    append: (topic, records) =>
      appendRecords(topic, records, () => turn++).pipe(
        Effect.provideService(Clock.Clock, clock),
        cannot(`write to ${topic.name}`),
        whileRunning
      ),
    scan: (topic) =>
      Stream.flatMap(Stream.fromIterable(topic.partitions), (partition) => scanPartition(expand, partition)),
    subscribe: yield* makeSubscribe(inShardOf, expand),
    inShardOf
  })
})

export const LocalClientLive: Layer.Layer<LocalClient, never, Topics | GroupCoordinator | Settings | BatchWork> = Layer
  .effect(LocalClient, make)
