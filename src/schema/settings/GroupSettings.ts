/** What an administrator may set for one group that uses the consumer protocol. Classic members choose their own. */
import * as Result from "effect/Result"
import type { Overrides } from "../CatalogChange.ts"
import type { BrokerSettings } from "./BrokerSettings.ts"
import { checkOverrides, int, type Setting, setting, SettingError } from "./Setting.ts"

type GroupKey = "consumer.session.timeout.ms" | "consumer.heartbeat.interval.ms"
export type GroupSettings = Readonly<Record<GroupKey, number>>

/** The broker's settings give both the defaults and the bounds. */
export const groupTable = (broker: BrokerSettings): Record<GroupKey, Setting<number>> => ({
  "consumer.session.timeout.ms": setting(
    int(broker["group.consumer.min.session.timeout.ms"], broker["group.consumer.max.session.timeout.ms"]),
    broker["group.consumer.session.timeout.ms"]
  ),
  "consumer.heartbeat.interval.ms": setting(
    int(broker["group.consumer.min.heartbeat.interval.ms"], broker["group.consumer.max.heartbeat.interval.ms"]),
    broker["group.consumer.heartbeat.interval.ms"]
  )
})

/** Takes overrides that were checked when they were made. They stand even if the broker's bounds have moved since. */
export const groupSettingsOf = (broker: BrokerSettings, overrides: Overrides): GroupSettings => {
  const valueOf = (key: GroupKey): number => Number(overrides[key] ?? broker[`group.${key}`])
  return {
    "consumer.session.timeout.ms": valueOf("consumer.session.timeout.ms"),
    "consumer.heartbeat.interval.ms": valueOf("consumer.heartbeat.interval.ms")
  }
}

export const checkGroupOverrides = (broker: BrokerSettings, overrides: Overrides): Result.Result<void, SettingError> =>
  Result.gen(function*() {
    yield* checkOverrides("group", groupTable(broker), overrides)
    const settings = groupSettingsOf(broker, overrides)
    if (settings["consumer.heartbeat.interval.ms"] < settings["consumer.session.timeout.ms"]) return
    yield* Result.fail(
      new SettingError({ message: "consumer.session.timeout.ms must be greater than consumer.heartbeat.interval.ms" })
    )
  })
