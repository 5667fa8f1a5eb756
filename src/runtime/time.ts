/**
 * The broker's three kinds of time: monotonic time for the liveness of clients, a stopwatch for measuring, and the
 * date, by which data ages.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** The clock for liveness. Setting the system's time does not move it. */
export const monotonicMs = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)

/** For measuring, never for timers. Unlike a Clock, it reads the same on every thread, and no test can move it. */
export const stopwatchMs = (): number => Number(process.hrtime.bigint()) / 1e6

const LOOK_EVERY_MS_MIN = 1000
/** A test's Clock replays every look when it skips ahead, so there they are this share of the wait so far apart. */
const SHARE_OF_WAIT = 1 / 16

/**
 * Waits for a date. A timer counts only the time that the machine runs, so it would sleep through a clock that is set,
 * a suspended laptop or a paused virtual machine. The date is therefore read again now and then.
 */
export const sleepUntilDate = Effect.fnUntraced(function*(dateMs: number, lookEveryMs: number) {
  const clock = yield* Clock.Clock
  const isSystemClock = clock === Context.get(Context.empty(), Clock.Clock)
  for (let waitedMs = 0, leftMs; (leftMs = dateMs - clock.currentTimeMillisUnsafe()) > 0;) {
    const slackMs = isSystemClock ? 0 : Math.floor(waitedMs * SHARE_OF_WAIT)
    const stepMs = Math.min(leftMs, Math.max(LOOK_EVERY_MS_MIN, lookEveryMs, slackMs))
    yield* Effect.sleep(stepMs)
    waitedMs += stepMs
  }
})
