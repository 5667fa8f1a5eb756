/**
 * Clients' regular expressions. RE2 never backtracks, so a match costs at most the size of the compiled pattern times
 * the length of the text. Both are bounded, and the work is done in slices.
 */
import * as Effect from "effect/Effect"
import { SLICE_COST, spend } from "../runtime/turns.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"

export const PATTERN_LENGTH_MAX = 8192
const PATTERN_INSTRUCTIONS_MAX = 10_000
/** Instructions times characters, in one slice. */
const SLICE_STEPS = 100_000

interface Pattern {
  readonly instructions: number
  readonly matchesWhole: (text: string) => boolean
}

const invalid = (reason: string): Refusal =>
  refusal(ErrorCode.InvalidRegularExpression, `The pattern cannot be used: ${reason}.`)

export const compilePattern = Effect.fnUntraced(function*(pattern: string): Effect.fn.Return<Pattern, Refusal> {
  if (pattern.length > PATTERN_LENGTH_MAX) {
    return yield* Effect.fail(invalid(`it is over ${PATTERN_LENGTH_MAX} characters`))
  }
  const { RE2JS } = yield* Effect.promise(() => import("re2js"))
  const regex = yield* Effect.try({
    try: () => RE2JS.compile(pattern),
    catch: (error) => invalid((error as Error).message)
  })
  const instructions = regex.programSize()
  if (instructions > PATTERN_INSTRUCTIONS_MAX) {
    return yield* Effect.fail(invalid(`it compiles to over ${PATTERN_INSTRUCTIONS_MAX} instructions`))
  }
  return { instructions, matchesWhole: (text) => regex.matches(text) }
})

/** Matches one text after another, and gives way to other work after each slice. */
export const makePacer = ({ instructions, matchesWhole }: Pattern): (text: string) => Effect.Effect<boolean> => {
  let steps = 0
  return (text) =>
    Effect.suspend(() => {
      const isMatch = matchesWhole(text)
      if ((steps += instructions * text.length) < SLICE_STEPS) return Effect.succeed(isMatch)
      steps = 0
      return Effect.as(spend(SLICE_COST), isMatch)
    })
}
