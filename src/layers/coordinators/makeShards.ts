/** The shards of one coordinator. Each gets its fiber when it is first asked for, or if it is eager, as soon as this broker leads it. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { type Inbox, makeInbox, UNAVAILABLE } from "../../fibers/coordinators/Inbox.ts"
import type { Machine, ShardState } from "../../fibers/coordinators/Machine.ts"
import { type ShardHost, shardLoop } from "../../fibers/coordinators/shardLoop.ts"
import { Payer } from "../../fibers/turns.ts"
import { partitionOfId } from "../../schema/coordinators/internalTopic.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"
import { Cluster } from "../../services/cluster/Cluster.ts"
import type { Shards } from "../../services/coordinators/Shards.ts"
import { LogStore } from "../../services/log/LogStore.ts"
import { type LiveTopic, type Partition, Topics } from "../../services/log/Topics.ts"
import { Supervision } from "../../services/Supervision.ts"

const NANOS_PER_MS = 1_000_000n

export interface RunningShards<Shard> extends Shards<Shard> {
  readonly inboxOf: (index: number) => Effect.Effect<Inbox<Shard>>
  /** Of the shards that have been asked for. */
  readonly inboxes: ReadonlyMap<number, Inbox<Shard>>
}

export const makeShards = Effect.fnUntraced(function*<Shard extends ShardState>(
  machine: Machine<Shard>
): Effect.fn.Return<RunningShards<Shard>, never, Topics | Cluster | LogStore | Supervision | Scope.Scope> {
  const [topics, store, clock, { supervise }] = yield* Effect.all([Topics, LogStore, Clock.Clock, Supervision])
  const cluster = yield* Cluster
  // A shard belongs to the Layer, not to the request that happened to start it.
  const context = yield* Effect.context<Scope.Scope>()
  const { name } = machine.topic()

  const existing = Effect.suspend(() => Effect.fromNullishOr(topics.byName.get(name)))
  const create = Effect.suspend(() => topics.create(machine.topic()))
  const topic: Effect.Effect<LiveTopic, Refusal> = Effect.catch(existing, () =>
    // Creation also fails for whoever loses a race to it.
    Effect.matchEffect(create, {
      onSuccess: () => Effect.mapError(existing, () => UNAVAILABLE),
      onFailure: ({ errorMessage }) => Effect.mapError(existing, () => refusal(UNAVAILABLE.errorCode, errorMessage))
    }))

  const now = (): number => Number(clock.monotonicTimeNanosUnsafe() / NANOS_PER_MS)
  const host: ShardHost<Shard> = {
    machine,
    partition: (index) =>
      Effect.flatMap(
        topic,
        ({ partitions }) => index < partitions.length ? Effect.succeed(partitions[index]) : Effect.fail(UNAVAILABLE)
      ),
    isElsewhere: (index) => topics.byName.get(name)?.partitions[index]?.isLedHere === false,
    times: () => ({ now: now(), timestamp: clock.currentTimeMillisUnsafe() }),
    // In a cluster its clients may have been with another broker until just now.
    startedAt: cluster.isShared ? undefined : now()
  }

  const inboxes = new Map<number, Inbox<Shard>>()
  const starting = yield* Semaphore.make(1)
  const start = Effect.fnUntraced(
    function*(index: number) {
      if (!inboxes.has(index)) {
        const inbox = yield* makeInbox<Shard>(now)
        yield* supervise(`${name}-${index}`, shardLoop(host, index, inbox))
        inboxes.set(index, inbox)
      }
      return inboxes.get(index)!
    },
    (effect) => starting.withPermit(effect),
    // Nor does that request pay for it.
    Effect.provideContext(Context.add(context, Payer, constVoid)),
    Effect.uninterruptible
  )
  const inboxOf = (index: number): Effect.Effect<Inbox<Shard>> =>
    Effect.suspend(() => inboxes.has(index) ? Effect.succeed(inboxes.get(index)!) : start(index))

  const partitions = (): ReadonlyArray<Partition> => topics.byName.get(name)?.partitions ?? []

  /** A shard that is woken finds out whether it has been lost, or is to be loaded. */
  const wakeAll = Effect.gen(function*() {
    for (const { index, topic: { id } } of partitions()) {
      const isDue = inboxes.has(index) || machine.isEager && store.holds({ topic: name, topicId: id, index })
      if (isDue) (yield* inboxOf(index)).wake()
    }
  })
  yield* wakeAll
  if (cluster.isShared) {
    const hasMoved = Latch.makeUnsafe()
    cluster.onChange(() => hasMoved.openUnsafe())
    yield* supervise(
      `${name} leadership`,
      Effect.forever(Effect.andThen(hasMoved.await, Effect.andThen(hasMoved.close, wakeAll)))
    )
  }

  return {
    prepare: Effect.asVoid(topic),
    leaderOf: (index) => partitions().at(index)?.leader?.nodeId,
    ledHere: () => partitions().flatMap(({ index, isLedHere }) => isLedHere ? [index] : []),
    shardOf: (id) => partitionOfId(id, partitions().length || machine.topic().partitionCount),
    submit: (index, decision) => Effect.map(inboxOf(index), (inbox) => inbox.submit(decision)),
    inboxOf,
    inboxes
  }
})
