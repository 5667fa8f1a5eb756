/** Clients and sockets live in real time, whatever Clock the test has. So does whatever waits for them. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { BrokerError } from "../../services/embedding/BrokerError.ts"
import { monotonicMs } from "../monotonicMs.ts"

const WAIT_MS_DEFAULT = 10_000
const LOOK_EVERY_MS = 2

const realClock = Clock.Clock.defaultValue()

export const sleepReally = (ms: number): Effect.Effect<void> => realClock.sleep(Duration.millis(ms))

/** `obstacle` says what is still in the way, and at last nothing. `goal` completes "waiting for". */
export const waitUntil = Effect.fnUntraced(function*(
  goal: string,
  obstacle: Effect.Effect<string | undefined, BrokerError>,
  timeoutMs: number = WAIT_MS_DEFAULT
): Effect.fn.Return<void, BrokerError> {
  const deadlineMs = monotonicMs(realClock) + timeoutMs
  for (let found = yield* obstacle; found !== undefined; found = yield* obstacle) {
    if (monotonicMs(realClock) >= deadlineMs) {
      const message = `Gave up after ${timeoutMs} ms waiting for ${goal}: ${found}`
      return yield* new BrokerError({ reason: "TimedOut", message })
    }
    yield* sleepReally(LOOK_EVERY_MS)
  }
})
