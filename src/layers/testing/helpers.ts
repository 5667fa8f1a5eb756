/** What stands in for a test's sleeps. Each looks at the broker that is running at that moment. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { askAll } from "../../apis/askShards.ts"
import { sweep } from "../../core/groups/offsets/expiry.ts"
import { doChore } from "../../core/groups/upkeep.ts"
import { isUpkeepDue, progressOf, topicsOfGroup, unstable } from "../../core/testing/obstacles.ts"
import { expireIds } from "../../core/transactions/upkeep.ts"
import { plannable } from "../../fibers/storage/plannable.ts"
import { waitUntil } from "../../fibers/testing/realTime.ts"
import { toText } from "../../schema/embedding/payload.ts"
import { LagInput, Millis, Name, ReadInput, SeedInput, StableInput, TopicInput } from "../../schema/testing/inputs.ts"
import type { ReadRecord } from "../../schema/testing/plain.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { refusal } from "../../schema/wire/Refusal.ts"
import type { BrokerError } from "../../services/embedding/BrokerError.ts"
import { type Incoming, LocalClient } from "../../services/embedding/LocalClient.ts"
import { GroupCoordinator } from "../../services/groups/GroupCoordinator.ts"
import { LogStore } from "../../services/log/LogStore.ts"
import { Settings } from "../../services/Settings.ts"
import type { TestBroker } from "../../services/testing/TestBroker.ts"
import { TransactionCoordinator } from "../../services/transactions/TransactionCoordinator.ts"
import { cannot } from "../embedding/refused.ts"
import type { Calendar } from "./Calendar.ts"
import { checked } from "./checked.ts"
import { hasRecordsFrom } from "./hasRecordsFrom.ts"

type Running = Effect.Effect<
  Context.Context<LocalClient | GroupCoordinator | TransactionCoordinator | LogStore | Settings>,
  BrokerError
>
type Helpers = Omit<TestBroker["Service"], "bootstrap" | "inject" | "stop" | "restart">

const asText = (
  { headers, key, offset, partition, timestamp, value }: Incoming,
  encoding?: BufferEncoding
): ReadRecord => {
  const text = (bytes: Uint8Array | null): string | null => bytes && toText(bytes, encoding)
  const named = Object.fromEntries(headers.map((header) => [header.key, text(header.value)]))
  return { partition, offset, timestamp, key: text(key), value: text(value), headers: named }
}

export const makeHelpers = (running: Running, calendar: Calendar): Helpers => {
  const client = Effect.map(running, (services) => Context.get(services, LocalClient))

  /** Opens the logs that hold something. After a restart, none is open until it is used. */
  const openLogs = Effect.fnUntraced(function*(names: Iterable<string>) {
    const [{ topics }, store] = [yield* client, Context.get(yield* running, LogStore)]
    const held = [...names].flatMap((name) => topics.get(name)?.partitions ?? [])
      .filter(({ index, topic }) => store.holds({ topic: topic.name, topicId: topic.id, index }))
    return yield* Effect.forEach(
      held,
      (partition) =>
        Effect.map(cannot(`open ${partition.topic.name}`)(partition.ledger), (ledger) => ({
          ledger,
          log: ledger.log,
          topic: partition.topic
        }))
    )
  })

  const readAll = Effect.fnUntraced(function*(name: string) {
    const { scan, topics } = yield* client
    const topic = topics.get(name)
    return topic === undefined ? [] : yield* Stream.runCollect(scan(topic))
  })

  const upkeepObstacle = Effect.gen(function*() {
    const hasCleaner = Context.get(yield* running, Settings).current["log.cleaner.enable"]
    const logs = yield* openLogs((yield* client).topics.keys())
    const nowMs = calendar.clock.currentTimeMillisUnsafe()
    const due = logs.find(({ ledger, topic }) => isUpkeepDue(plannable(ledger), topic.settings, nowMs, hasCleaner))
    yield* calendar.wakeUpkeep
    return due && `${due.topic.name} is not done`
  })

  const expire = Effect.gen(function*() {
    const services = yield* running
    // Both work in slices, and a test is to see the end of them.
    const offsets = askAll(Context.get(services, GroupCoordinator), (shard) => {
      sweep(shard, true)
      while (shard.chores.size > 0) doChore(shard)
      return []
    })
    const ids = askAll(Context.get(services, TransactionCoordinator), (shard) => {
      do expireIds(shard)
      while (shard.sweepAt <= shard.now)
      return []
    })
    yield* cannot("expire offsets and transactional ids")(Effect.andThen(offsets, ids))
  })

  return {
    createTopic: Effect.fnUntraced(function*(name, options = {}) {
      yield* checked("topic", Name, name)
      yield* checked("topic options", TopicInput, options)
      const { ensureTopic, topics } = yield* client
      if (!topics.has(name)) return yield* Effect.asVoid(ensureTopic(name, options))
      yield* cannot(`create the topic ${name}`)(Effect.fail(refusal(ErrorCode.TopicAlreadyExists, "It exists already")))
    }),

    seed: Effect.fnUntraced(function*(name, given) {
      yield* checked("topic", Name, name)
      const records = yield* checked("records", SeedInput, given)
      const { append, ensureTopic } = yield* client
      return yield* append(
        yield* ensureTopic(name, {}),
        records.map((each) => typeof each === "string" ? { value: each } : each)
      )
    }),

    read: Effect.fnUntraced(function*(name, options = {}) {
      yield* checked("topic", Name, name)
      const { count = 0, encoding, timeoutMs } = yield* checked("read options", ReadInput, options)
      let records: ReadonlyArray<Incoming> = []
      const obstacle = Effect.gen(function*() {
        // Offsets give the most that there can be, without reading anything.
        const most = (yield* openLogs([name])).reduce((sum, { log }) => sum + log.highWatermark - log.startOffset, 0)
        if (most < count) return (yield* client).topics.has(name) ? `it has ${most}` : "there is no such topic"
        records = yield* readAll(name)
        return records.length < count ? `it has ${records.length}` : undefined
      })
      yield* waitUntil(`${count} record(s) in ${name}`, obstacle, timeoutMs)
      return records.map((record) => asText(record, encoding))
    }),

    waitForStable: Effect.fnUntraced(function*(groupId, options = {}) {
      yield* checked("group", Name, groupId)
      const { members, timeoutMs } = yield* checked("wait options", StableInput, options)
      const obstacle = Effect.flatMap(
        client,
        ({ inShardOf }) => inShardOf(groupId, (shard) => unstable(shard, groupId, members))
      )
      yield* waitUntil(`the group ${groupId} to be stable`, obstacle, timeoutMs)
    }),

    waitForNoLag: Effect.fnUntraced(function*(groupId, options = {}) {
      yield* checked("group", Name, groupId)
      const { timeoutMs, topics: chosen } = yield* checked("wait options", LagInput, options)
      const obstacle = Effect.gen(function*() {
        const { inShardOf, topics } = yield* client
        const names = chosen ?? (yield* inShardOf(groupId, (shard) => topicsOfGroup(shard, groupId)))
        yield* openLogs(names)
        const progress = yield* inShardOf(groupId, (shard) => progressOf(shard, groupId, names))
        if (typeof progress === "string") return progress
        for (const { committed, index, name } of progress) {
          const ledger = topics.get(name)?.partitions[index].openedLedger
          if (ledger === undefined || !(yield* cannot(`read ${name}`)(hasRecordsFrom(ledger, committed ?? 0)))) continue
          return `${name}-${index} ends at ${ledger.log.highWatermark}, and it has committed ${committed ?? "nothing"}`
        }
        return undefined
      })
      yield* waitUntil(`the group ${groupId} to have no lag`, obstacle, timeoutMs)
    }),

    skipTime: Effect.fnUntraced(function*(duration) {
      const ms = typeof duration === "number"
        ? duration
        : Option.match(Duration.fromInput(duration), { onSome: Duration.toMillis, onNone: () => duration })
      calendar.skip(yield* checked(`time to skip (milliseconds, or such as "8 days")`, Millis, ms))
      yield* expire
      yield* waitUntil("retention and compaction", upkeepObstacle)
    })
  }
}
