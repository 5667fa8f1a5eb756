/** Settings whose changes are kept in the Catalog. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { isEmptyRecord } from "effect/Record"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import type { Overrides } from "../schema/CatalogChange.ts"
import { type BrokerSettings, resolveSettings } from "../schema/settings/BrokerSettings.ts"
import { checkGroupOverrides, groupSettingsOf } from "../schema/settings/GroupSettings.ts"
import { withoutEffect } from "../schema/settings/review.ts"
import { SettingError } from "../schema/settings/SettingError.ts"
import { resolveTopicSettings } from "../schema/settings/TopicSettings.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { type Refusal, refusal } from "../schema/wire/Refusal.ts"
import { Catalog } from "../services/log/Catalog.ts"
import { type Reach, Settings } from "../services/Settings.ts"

const GROUP = "group/"

const make = Effect.fnUntraced(function*(given: Overrides) {
  const catalog = yield* Catalog
  const oneChangeAtATime = yield* Semaphore.make(1)
  const listeners: Array<(settings: BrokerSettings) => void> = []

  // A Reach is also the name under which the Catalog keeps its overrides.
  const overrides = (reach: Reach): Overrides => catalog.overrides.get(reach) ?? {}
  const groupIds = () =>
    [...catalog.overrides.keys()].flatMap((key) => key.startsWith(GROUP) ? [key.slice(GROUP.length)] : [])

  const resolveWith = (changed: Partial<Record<Reach, Overrides>>) =>
    Result.gen(function*() {
      const { broker = overrides("broker"), cluster = overrides("cluster") } = changed
      const settings = yield* resolveSettings({ ...given, ...cluster, ...broker })
      // A topic's own value may conflict with a new default.
      for (const topic of catalog.topics.values()) {
        if (isEmptyRecord(topic.overrides)) continue
        yield* Result.mapError(
          resolveTopicSettings(settings, topic.overrides),
          ({ message }) => new SettingError({ message: `For the topic ${topic.name}, ${message}` })
        )
      }
      return settings
    })

  let current = yield* Effect.fromResult(resolveWith({}))
  const idle = withoutEffect(given, current["listeners"])
  if (idle.length > 0) yield* Effect.logInfo(`These settings do not apply to this broker: ${idle.join(", ")}`)

  /** Yields the broker's settings as they would be after the change. */
  const check = (reach: Reach, decided: Overrides): Result.Result<BrokerSettings, Refusal> => {
    if (!reach.startsWith(GROUP)) {
      return Result.mapError(
        resolveWith({ [reach]: decided }),
        ({ message }) => refusal(ErrorCode.InvalidRequest, message)
      )
    }
    const countMax = current["group.max.count"]
    if (!isEmptyRecord(decided) && !catalog.overrides.has(reach) && groupIds().length >= countMax) {
      return Result.fail(
        refusal(ErrorCode.PolicyViolation, `Too many groups have settings: group.max.count is ${countMax}.`)
      )
    }
    return Result.mapBoth(checkGroupOverrides(current, decided), {
      onSuccess: () => current,
      onFailure: ({ message }) => refusal(ErrorCode.InvalidConfig, message)
    })
  }

  const update: Settings["Service"]["update"] = Effect.fnUntraced(
    function*(reach, decide, options) {
      const decided = yield* decide(overrides(reach))
      const next = yield* Effect.fromResult(check(reach, decided))
      if (options?.validateOnly) return
      yield* catalog.commit([{ _tag: "PutOverrides", resource: reach, overrides: decided }]).pipe(
        Effect.mapError(({ message }) => refusal(ErrorCode.KafkaStorageError, message))
      )
      if (next === current) return
      current = next
      for (const listener of listeners) listener(next)
    },
    // A client that hangs up must not leave a change stored but not in force.
    Effect.uninterruptible,
    (change) => oneChangeAtATime.withPermit(change)
  )

  return Settings.of({
    get current() {
      return current
    },
    onChange: (listener) => void listeners.push(listener),
    ofGroup: (groupId) => groupSettingsOf(current, overrides(`${GROUP}${groupId}`)),
    groupIds,
    given,
    overrides,
    update
  })
})

export const SettingsLive = (given: Overrides): Layer.Layer<Settings, SettingError, Catalog> =>
  Layer.effect(Settings, make(given))
