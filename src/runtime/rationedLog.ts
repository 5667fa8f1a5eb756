/** Warnings that clients can cause at will. Only so many are written, and the rest are counted. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { monotonicMs } from "./time.ts"

export const LINES_PER_WINDOW_MAX = 10
export const WINDOW_MS = 10_000
const LINE_CHARACTERS_MAX = 2000

export type Warn = (line: string) => Effect.Effect<void>

/** A line may quote a client, so it is kept short and on one line. */
const tame = (line: string): string => line.slice(0, LINE_CHARACTERS_MAX).replace(/\p{Cc}+/gu, " ")

interface Ration {
  readonly write: Warn
  readonly linesMax: number
  /** What the lines are, for the note on those left out. */
  readonly noun: string
}

export const rationedLog = ({ linesMax, noun, write }: Ration): Effect.Effect<Warn> => Clock.clockWith((clock) => {
  let windowEndMs = -Infinity
  let written = 0
  let leftOut = 0

  return Effect.succeed((line: string) =>
    Effect.suspend(() => {
      const nowMs = monotonicMs(clock)
      if (nowMs >= windowEndMs) {
        windowEndMs = nowMs + WINDOW_MS
        written = 0
      }
      if (written === linesMax) {
        leftOut++
        return Effect.void
      }
      const note = leftOut > 0 ? ` (${leftOut} earlier ${noun} were left out)` : ""
      written++
      leftOut = 0
      return write(tame(line) + note)
    })
  )
})

export const makeRationedLog: Effect.Effect<Warn> = rationedLog({
  write: Effect.logWarning,
  linesMax: LINES_PER_WINDOW_MAX,
  noun: "warnings"
})
