/** The upkeep of one partition: retention, compaction and the expiry of producers. `upkeepLoop` says when each is done. */
import * as Effect from "effect/Effect"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import type { BatchWork } from "../services/BatchWork.ts"
import { Cluster } from "../services/Cluster.ts"
import { Settings } from "../services/Settings.ts"
import type { StorageError } from "../services/StorageError.ts"
import type { LiveTopic, Partition } from "../services/Topics.ts"
import { compact, plannable } from "./compact.ts"
import { type OffsetRange, planCompaction, planRetention } from "./state/upkeepPlans.ts"

export interface Chore<R = never> {
  readonly name: string
  /** The least time between two rounds. */
  readonly pauseMs: () => number
  readonly visitsAtOnce: number
  readonly appliesTo: (topic: LiveTopic) => boolean
  /** Yields when the partition is next due if it does not change, which may be never. */
  readonly visit: (partition: Partition, nowMs: number) => Effect.Effect<number, Refusal | StorageError, R>
}

/** Only work that is done gets a span: most visits find none. */
const traced = (name: string, { index, topic }: Partition, { from, upTo }: OffsetRange) =>
  Effect.withSpan(name, { root: true, attributes: { topic: topic.name, partition: index, from, upTo } })

/** A partition's wait for its oldest open transaction. */
interface Wait {
  readonly stableOffset: number
  readonly untilMs: number
}

export const retention: Effect.Effect<Chore, never, Settings | Cluster> = Effect.gen(function*() {
  const [settings, { traits }] = yield* Effect.all([Settings, Cluster])
  const waits = new WeakMap<Partition, Wait>()
  return {
    name: "Retention",
    pauseMs: () => settings.current["log.retention.check.interval.ms"],
    visitsAtOnce: traits.deletionsAtOnceMax,
    appliesTo: (topic) => topic.settings["cleanup.policy"].includes("delete"),
    visit: Effect.fnUntraced(function*(partition, nowMs) {
      const log = yield* partition.log
      const planUpTo = (stableOffset: number) =>
        planRetention({ segments: log.segments, stableOffset }, partition.topic.settings, nowMs)
      let plan = planUpTo(log.highWatermark)
      // Most visits find nothing to delete, and need no replay to find out whether a transaction is open.
      const stableOffset = plan.deleteBefore > log.startOffset ? (yield* partition.ledger).stableOffset : Infinity
      if (stableOffset < plan.deleteBefore) {
        if (waits.get(partition)?.stableOffset !== stableOffset) {
          waits.set(partition, { stableOffset, untilMs: nowMs + settings.current["transaction.max.timeout.ms"] })
        }
        // One that outlasts every timeout cannot be ended, as on a full disk, which only deleting will cure.
        const { untilMs } = waits.get(partition)!
        if (nowMs < untilMs) plan = { ...planUpTo(stableOffset), dueAtMs: untilMs }
      }
      if (plan.deleteBefore > log.startOffset) {
        // A full disk refuses the snapshot, and that is when deleting matters most.
        yield* Effect.ignore(partition.snapshot)
        yield* log.deleteBefore(plan.deleteBefore).pipe(
          traced("Retention.delete", partition, { from: log.startOffset, upTo: plan.deleteBefore })
        )
      }
      return plan.dueAtMs
    })
  }
})

export const compaction: Effect.Effect<Chore<BatchWork>, never, Settings> = Settings.useSync((settings) => ({
  name: "Compaction",
  pauseMs: () => settings.current["log.cleaner.backoff.ms"],
  // Each visit may take the whole of log.cleaner.dedupe.buffer.size.
  visitsAtOnce: 1,
  appliesTo: (topic) => settings.current["log.cleaner.enable"] && topic.settings["cleanup.policy"].includes("compact"),
  visit: Effect.fnUntraced(function*(partition, nowMs) {
    const ledger = yield* partition.ledger
    const { log } = ledger
    const plan = () => planCompaction(plannable(ledger), partition.topic.settings, nowMs)
    if (plan()._tag === "Roll") yield* log.roll
    const planned = plan()
    if (planned._tag === "Compact") {
      yield* partition.snapshot
      const producers = yield* partition.producers
      yield* compact(ledger, {
        dirty: planned.dirty,
        settings: partition.topic.settings,
        nowMs,
        keyBytesMax: settings.current["log.cleaner.dedupe.buffer.size"],
        producersLastOffsets: new Set(producers.map(({ lastOffset }) => lastOffset))
      }).pipe(traced("Compaction.pass", partition, planned.dirty))
    }
    const next = plan()
    return next._tag === "Wait" ? next.dueAtMs : nowMs
  })
}))

/** A partition forgets its expired producers whenever it is used. This is for those that are not. */
export const producerExpiry: Effect.Effect<Chore, never, Settings> = Settings.useSync((settings) => ({
  name: "The expiry of producers",
  pauseMs: () => settings.current["producer.id.expiration.check.interval.ms"],
  visitsAtOnce: 1,
  appliesTo: () => true,
  visit: ({ openedLedger }, nowMs) =>
    Effect.sync(() => {
      if (openedLedger === undefined) return Infinity
      const expirationMs = settings.current["producer.id.expiration.ms"]
      openedLedger.producers.expire(nowMs, expirationMs)
      return openedLedger.producers.longestIdleSinceMs + expirationMs
    })
}))
