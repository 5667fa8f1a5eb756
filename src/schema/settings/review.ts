/** Judges the names among given settings: each is served, or is Kafka's and has no effect, or is refused. */
import * as Result from "effect/Result"
import type { Overrides } from "../CatalogChange.ts"
import { brokerTable, isBrokerKey } from "./brokerTable.ts"
import { idleKeys, isIdleKey } from "./kafkaKeys.ts"
import { controllerNames, type Listener, listenerLimitKeys } from "./listeners.ts"
import { securityKeys } from "./listenerSecurity.ts"
import { splitList } from "./Setting.ts"
import { quoted, SettingError } from "./SettingError.ts"
import { nearestName } from "./suggestion.ts"

/** To start without one of these would leave open what its owner believes is closed. */
const GUARDS = ["create.topic.policy.class.name", "alter.config.policy.class.name"]

/** A listener's name, and a SASL mechanism's, may stand before a key. */
const LISTENER_PREFIX = /^listener\.name\.[\w-]+\.(?:[\w-]+\.(?=sasl\.|connections\.max\.reauth\.))?/

export const isKnownKey = (key: string): boolean => {
  const bare = key.replace(LISTENER_PREFIX, "")
  return isBrokerKey(bare) || isIdleKey(bare)
}

export const nearestKey = (key: string): string | undefined => {
  const prefix = LISTENER_PREFIX.exec(key)?.[0] ?? ""
  const nearest = nearestName(key.slice(prefix.length), [...new Set([...Object.keys(brokerTable), ...idleKeys])])
  return nearest === undefined ? undefined : prefix + nearest
}

const PEM_LINE = /^([A-Za-z\d+/]{40,}|-----(BEGIN|END))$/

const objectionTo = (key: string, value: string): string | undefined => {
  if (GUARDS.includes(key) && value.trim() !== "") {
    return `${key} asks for checks that this broker cannot make: remove it to let every client do everything`
  }
  if (isKnownKey(key)) return undefined
  if (key.includes("\0")) return "The settings are not in UTF-8: save the file again in that encoding"
  // It may be part of a private key, and so is not repeated.
  if (PEM_LINE.test(key)) {
    return "A line of PEM stands alone in the settings: end each of its lines but the last with a backslash"
  }
  const nearest = nearestKey(key)
  const cure = nearest === undefined ? "remove it, or find its name in docs/settings.md" : `did you mean ${nearest}?`
  return `Unknown setting ${quoted(key)}: ${cure}`
}

export const checkKeys = (given: Overrides): Result.Result<void, SettingError> => {
  for (const [key, value] of Object.entries(given)) {
    const message = objectionTo(key, value)
    if (message !== undefined) return Result.fail(new SettingError({ message }))
  }
  return Result.void
}

/** Names what was accepted and changes nothing. `listeners` are those that are served. */
export const withoutEffect = (given: Overrides, listeners: ReadonlyArray<Listener>): ReadonlyArray<string> => {
  const ownKeys = listeners.flatMap((listener) => [
    ...Object.values(listenerLimitKeys(listener.name)),
    ...securityKeys(listener.name, listener)
  ])
  const listenerNames = splitList(given["listeners"] ?? "").map((item) => item.split("://")[0].toUpperCase())
  return [
    ...Object.keys(given).filter((key) => !isBrokerKey(key) && !ownKeys.includes(key)).toSorted(),
    ...controllerNames(given).filter((name) => listenerNames.includes(name)).map((name) => `the ${name} listener`),
    ...splitList(given["log.dirs"] ?? "").length > 1 ? ["every folder in log.dirs after the first"] : []
  ]
}
