/** Matches subscription patterns against topic names. */
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import type { Matched } from "../../core/groups/consumer/heartbeat.ts"
import type { KnownTopic, World } from "../../core/groups/Shard.ts"
import { sorting } from "../../core/Steps.ts"
import { compilePattern, makePacer } from "../../fibers/patterns.ts"
import { inTurns, SLICE_COST, spend } from "../../fibers/turns.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"

const PATTERNS_CACHED_MAX = 32
const LOOKS_PER_SLICE = 2000

/** With the verdicts kept, a new topic costs one match rather than one for every topic. */
const lookup = (pattern: string) =>
  Effect.map(compilePattern(pattern), (compiled) => ({
    matches: makePacer(compiled),
    verdicts: new WeakMap<KnownTopic, boolean>()
  }))

export const makeTopicMatcher = (world: World): Effect.Effect<(pattern: string) => Effect.Effect<Matched, Refusal>> =>
  Effect.map(
    Cache.make({ capacity: PATTERNS_CACHED_MAX, lookup }),
    (compiled) =>
      Effect.fnUntraced(function*(pattern: string) {
        const { matches, verdicts } = yield* Cache.get(compiled, pattern)
        const { topicsVersion } = world
        const topicNames: Array<string> = []
        for (const [at, topic] of Array.from(world.topicsByName.values()).entries()) {
          if (at % LOOKS_PER_SLICE === 0) yield* spend(Math.min(SLICE_COST, world.topicsByName.size))
          if (!verdicts.has(topic)) verdicts.set(topic, yield* matches(topic.name))
          if (verdicts.get(topic)) topicNames.push(topic.name)
        }
        return { pattern, topicNames: yield* inTurns(sorting(topicNames)), topicsVersion }
      })
  )
