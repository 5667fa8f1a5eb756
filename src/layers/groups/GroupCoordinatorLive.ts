/** The coordinator, kept in the offsets topic. A shard gets its fiber, and is loaded, when it is first asked for. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { sweep } from "../../core/groups/offsets/expiry.ts"
import { hangUp } from "../../core/groups/upkeep.ts"
import { type Inbox, makeInbox, UNAVAILABLE } from "../../fibers/groups/Inbox.ts"
import { makeRebalanceLog } from "../../fibers/groups/rebalanceLog.ts"
import { type ShardHost, shardLoop } from "../../fibers/groups/shardLoop.ts"
import { OFFSETS_TOPIC, offsetsTopic, partitionOfGroup } from "../../schema/groups/offsetsTopic.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { type Decision, GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { type LiveTopic, Topics } from "../../services/log/Topics.ts"
import type { Client } from "../../services/network/Router.ts"
import { Settings } from "../../services/Settings.ts"
import { Supervision } from "../../services/Supervision.ts"
import { makeTopicMatcher } from "./topicMatcher.ts"

const ID_BYTES = 16
const NANOS_PER_MS = 1_000_000n

const makeHost = Effect.gen(function*() {
  const [topics, settings, clock, random] = yield* Effect.all([Topics, Settings, Clock.Clock, Random.Random])
  let topicsVersion = 0
  topics.onChange(() => topicsVersion++)

  const existing = Effect.suspend(() => Effect.fromNullishOr(topics.byName.get(OFFSETS_TOPIC)))
  const create = Effect.suspend(() => topics.create(offsetsTopic(settings.current)))
  const topic: Effect.Effect<LiveTopic, Refusal> = Effect.catch(existing, () =>
    // Creation also fails for whoever loses a race to it.
    Effect.matchEffect(create, {
      onSuccess: () => Effect.mapError(existing, () => UNAVAILABLE),
      onFailure: ({ errorMessage }) => Effect.mapError(existing, () => refusal(UNAVAILABLE.errorCode, errorMessage))
    }))

  const now = (): number => Number(clock.monotonicTimeNanosUnsafe() / NANOS_PER_MS)
  return {
    world: {
      get settings() {
        return settings.current
      },
      get topicsVersion() {
        return topicsVersion
      },
      settingsOf: settings.ofGroup,
      topicsByName: topics.byName,
      topicsById: topics.byId,
      shards: new Set(),
      randomId: () => Uint8Array.from({ length: ID_BYTES }, () => 256 * random.nextDoubleUnsafe())
    },
    partition: (index) =>
      Effect.flatMap(
        topic,
        ({ partitions }) => index < partitions.length ? Effect.succeed(partitions[index]) : Effect.fail(UNAVAILABLE)
      ),
    now,
    timestamp: () => clock.currentTimeMillisUnsafe(),
    startedAt: now(),
    logRebalance: yield* makeRebalanceLog
  } satisfies ShardHost
})

const make = Effect.gen(function*() {
  const [topics, settings, host] = yield* Effect.all([Topics, Settings, makeHost])
  const { supervise } = yield* Supervision
  // A shard belongs to the Layer, not to the request that happened to start it.
  const context = yield* Effect.context<Scope.Scope>()
  const running = new Map<number, { readonly inbox: Inbox; readonly members: WeakSet<Client> }>()
  const starting = yield* Semaphore.make(1)

  const start = Effect.fnUntraced(
    function*(index: number) {
      if (running.has(index)) return
      const inbox = yield* makeInbox(host.now)
      yield* supervise(`group shard ${index}`, shardLoop(host, index, inbox))
      running.set(index, { inbox, members: new WeakSet() })
    },
    (effect) => starting.withPermit(effect),
    Effect.provideContext(context),
    Effect.uninterruptible
  )

  const submit = Effect.fnUntraced(function*<A>(index: number, decision: Decision<A>, member?: Client) {
    if (!running.has(index)) yield* start(index)
    const { inbox, members } = running.get(index)!
    const ticket = inbox.submit(decision)
    if (member !== undefined && settings.current["group.leave.on.disconnect"] && !members.has(member)) {
      members.add(member)
      member.onHangUp(() => {
        // Requests that it sent before it hung up may still follow, and each must be followed by this.
        members.delete(member)
        inbox.notify((shard) => hangUp(shard, member))
      })
    }
    return ticket
  })

  let deletions = 0
  topics.onChange((topic) => {
    if (!topic.isDeleted) return
    const deletion = ++deletions
    // The sweep for the last of many deletions serves them all.
    for (const { inbox } of running.values()) inbox.notify((shard) => deletion === deletions && sweep(shard, false))
  })

  const shardCount = (): number => topics.byName.get(OFFSETS_TOPIC)?.partitions.length ?? 0
  return GroupCoordinator.of({
    prepare: Effect.asVoid(host.partition(0)),
    get shardCount() {
      return shardCount()
    },
    shardOf: (groupId) => partitionOfGroup(groupId, shardCount() || settings.current["offsets.topic.num.partitions"]),
    submit,
    matchTopics: yield* makeTopicMatcher(host.world)
  })
})

export const GroupCoordinatorLive: Layer.Layer<GroupCoordinator, never, Topics | Settings | Supervision> = Layer.effect(
  GroupCoordinator,
  make
)
