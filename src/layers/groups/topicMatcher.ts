/** Matches subscription patterns against topic names. */
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import type { Matched } from "../../core/groups/consumer/heartbeat.ts"
import type { KnownTopic, World } from "../../core/groups/Shard.ts"
import { compilePattern, makePacer } from "../../fibers/patterns.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"

const PATTERNS_CACHED_MAX = 32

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
        const topics = [...world.topicsByName.values()]
        for (const topic of topics) if (!verdicts.has(topic)) verdicts.set(topic, yield* matches(topic.name))
        const topicNames = topics.filter((topic) => verdicts.get(topic)).map(({ name }) => name).sort()
        return { pattern, topicNames, topicsVersion }
      })
  )
