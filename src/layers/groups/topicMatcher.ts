/**
 * Matches subscription patterns against topic names. RE2 never backtracks, so a match costs at most the size of the
 * compiled pattern times the length of the name. Both are bounded, and the work is done in slices.
 */
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import type { Matched } from "../../core/groups/consumer/heartbeat.ts"
import type { KnownTopic, World } from "../../core/groups/Shard.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../../schema/wire/Refusal.ts"

export const PATTERN_LENGTH_MAX = 8192
export const PATTERN_INSTRUCTIONS_MAX = 10_000
const PATTERNS_CACHED_MAX = 32
/** Instructions times characters, between turns of the event loop. */
const SLICE_STEPS = 100_000

const invalid = (reason: string): Refusal =>
  refusal(ErrorCode.InvalidRegularExpression, `The subscription's pattern cannot be used: ${reason}.`)

const compile = Effect.fnUntraced(function*(pattern: string) {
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
  // With the verdicts kept, a new topic costs one match rather than one for every topic.
  return { regex, instructions, verdicts: new WeakMap<KnownTopic, boolean>() }
})

export const makeTopicMatcher = (world: World): Effect.Effect<(pattern: string) => Effect.Effect<Matched, Refusal>> =>
  Effect.map(
    Cache.make({ capacity: PATTERNS_CACHED_MAX, lookup: compile }),
    (compiled) =>
      Effect.fnUntraced(function*(pattern: string) {
        const { instructions, regex, verdicts } = yield* Cache.get(compiled, pattern)
        const { topicsVersion } = world
        const topics = [...world.topicsByName.values()]
        let steps = 0
        for (const topic of topics) {
          if (verdicts.has(topic)) continue
          verdicts.set(topic, regex.matches(topic.name))
          steps += instructions * topic.name.length
          if (steps < SLICE_STEPS) continue
          steps = 0
          yield* Effect.yieldNow
        }
        const topicNames = topics.filter((topic) => verdicts.get(topic)).map(({ name }) => name).sort()
        return { pattern, topicNames, topicsVersion }
      })
  )
