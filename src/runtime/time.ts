/**
 * Waits for a date. A timer counts only the time that the machine runs, so it would sleep through a clock that is set,
 * a suspended laptop or a paused virtual machine. The date is therefore read again now and then.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

const LOOK_EVERY_MS_MIN = 1000
/** A test's Clock replays every look when it skips ahead, so there they are this share of the wait so far apart. */
const SHARE_OF_WAIT = 1 / 16

const systemClock = Context.get(Context.empty(), Clock.Clock)

export const sleepUntilDate = Effect.fnUntraced(function*(dateMs: number, lookEveryMs: number) {
  const clock = yield* Clock.Clock
  for (let waitedMs = 0, leftMs; (leftMs = dateMs - clock.currentTimeMillisUnsafe()) > 0;) {
    const slackMs = clock === systemClock ? 0 : Math.floor(waitedMs * SHARE_OF_WAIT)
    const stepMs = Math.min(leftMs, Math.max(LOOK_EVERY_MS_MIN, lookEveryMs, slackMs))
    yield* Effect.sleep(stepMs)
    waitedMs += stepMs
  }
})

/** The clock for liveness. Setting the system's time does not move it. */
export const monotonicMs = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)

/** For measuring, never for timers. Unlike a Clock, it reads the same on every thread, and no test can move it. */
export const stopwatchMs = (): number => Number(process.hrtime.bigint()) / 1e6
