/** Settings whose changes are kept in the Catalog. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Semaphore from "effect/Semaphore"
import type { Overrides } from "../schema/CatalogChange.ts"
import { type BrokerSettings, resolveSettings } from "../schema/settings/BrokerSettings.ts"
import { withoutEffect } from "../schema/settings/review.ts"
import type { SettingError } from "../schema/settings/SettingError.ts"
import { ErrorCode } from "../schema/wire/ErrorCode.ts"
import { refusal } from "../schema/wire/Refusal.ts"
import { Catalog } from "../services/log/Catalog.ts"
import { type Reach, Settings } from "../services/Settings.ts"

export const SettingsLive = (given: Overrides): Layer.Layer<Settings, SettingError, Catalog> =>
  Layer.effect(
    Settings,
    Effect.gen(function*() {
      const catalog = yield* Catalog
      const oneChangeAtATime = yield* Semaphore.make(1)
      const listeners: Array<(settings: BrokerSettings) => void> = []

      const atStart = yield* Effect.fromResult(resolveSettings(given))
      const idle = withoutEffect(given, atStart["listeners"])
      if (idle.length > 0) yield* Effect.logInfo(`These settings do not apply to this broker: ${idle.join(", ")}`)

      const resource = { broker: `broker/${atStart["node.id"]}`, cluster: "broker/" }
      const overrides = (reach: Reach): Overrides => catalog.overrides.get(resource[reach]) ?? {}
      const resolveWith = (changed: Partial<Record<Reach, Overrides>>) => {
        const { broker = overrides("broker"), cluster = overrides("cluster") } = changed
        return Effect.fromResult(resolveSettings({ ...given, ...cluster, ...broker }))
      }

      let current = yield* resolveWith({})

      const update: Settings["Service"]["update"] = Effect.fnUntraced(
        function*(reach, decide, options) {
          const decided = yield* decide(overrides(reach))
          const next = yield* resolveWith({ [reach]: decided }).pipe(
            Effect.mapError(({ message }) => refusal(ErrorCode.InvalidRequest, message))
          )
          if (options?.validateOnly) return
          yield* catalog.commit([{ _tag: "PutOverrides", resource: resource[reach], overrides: decided }]).pipe(
            Effect.mapError(({ message }) => refusal(ErrorCode.KafkaStorageError, message))
          )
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
        given,
        overrides,
        update
      })
    })
  )
