import type * as Clock from "effect/Clock"

/** The clock for liveness. Setting the system's time does not move it. */
export const monotonicMs = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe() / 1_000_000n)
