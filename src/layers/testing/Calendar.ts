/**
 * The host's Clock, with a date that can be moved on by itself. The broker reads the date for its data, and monotonic
 * time for the liveness of its clients, so moving only the date ages records and evicts nobody.
 */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as References from "effect/References"

export interface Calendar {
  readonly clock: Clock.Clock
  /** For retention and compaction, whose sleeps last until a date. They look at it again whenever they wake. */
  readonly upkeepClock: Clock.Clock
  readonly skip: (ms: number) => void
  readonly wakeUpkeep: Effect.Effect<unknown>
}

export const makeCalendar = (host: Clock.Clock): Calendar => {
  const bell = Latch.makeUnsafe()
  let skippedMs = 0
  const currentTimeMillisUnsafe = (): number => host.currentTimeMillisUnsafe() + skippedMs
  const currentTimeNanosUnsafe = (): bigint => host.currentTimeNanosUnsafe() + BigInt(skippedMs) * 1_000_000n

  const clockThat = (sleep: Clock.Clock["sleep"]): Clock.Clock => ({
    currentTimeMillisUnsafe,
    currentTimeMillis: Effect.sync(currentTimeMillisUnsafe),
    currentTimeNanosUnsafe,
    currentTimeNanos: Effect.sync(currentTimeNanosUnsafe),
    monotonicTimeNanosUnsafe: () => host.monotonicTimeNanosUnsafe(),
    monotonicTimeNanos: host.monotonicTimeNanos,
    sleep
  })
  // TestClock warns of a sleep that nobody ends, and a broker always has some.
  const quietSleep: Clock.Clock["sleep"] = (duration) =>
    Effect.provideService(host.sleep(duration), References.MinimumLogLevel, "None")

  return {
    clock: clockThat(quietSleep),
    upkeepClock: clockThat((duration) => Effect.raceFirst(quietSleep(duration), bell.await)),
    skip: (ms) => void (skippedMs += Math.ceil(ms)),
    wakeUpkeep: bell.release
  }
}
