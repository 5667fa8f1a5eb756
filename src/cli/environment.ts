/** Reads settings from `KAFKA_*` variables, spelled as in Kafka's container image. */
import * as Effect from "effect/Effect"
import type { Overrides } from "../schema/CatalogChange.ts"
import { isKnownKey, nearestKey } from "../schema/settings/review.ts"
import { SettingError } from "../schema/settings/SettingError.ts"

export type Environment = Readonly<Record<string, string | undefined>>

const PREFIX = "KAFKA_"
const SPELLING: Readonly<Record<string, string>> = { "___": "-", "__": "_", "_": "." }

/** What Kafka's start scripts read, and what Kubernetes sets for a service whose name starts with `kafka`. */
const FOR_OTHERS = [
  /^KAFKA_(HOME|VERSION|DEBUG|(JMX|LOG4J|TOOLS)_\w+|(\w+_)?OPTS)$/,
  /_(PORT|PORT_\d+_\w+|SERVICE_HOST|SERVICE_PORT_\w+)$/
]

const toKey = (variable: string): string =>
  variable.slice(PREFIX.length).toLowerCase().replaceAll(/_{1,3}/g, (underscores) => SPELLING[underscores])

const toVariable = (key: string): string =>
  PREFIX + key.toUpperCase().replaceAll("_", "__").replaceAll("-", "___").replaceAll(".", "_")

/** The underscore in a listener's name, as in SASL_SSL, must be doubled. That is easily missed. */
const withListenerJoined = (key: string): string | undefined => {
  const joined = key.replace(/^(listener\.name\.[^.]+)\./, "$1_")
  return isKnownKey(joined) ? joined : undefined
}

/** Kubernetes would set KAFKA_HTTP_PORT too, but to a URL. */
const isOurs = (variable: string, value: string): boolean =>
  toKey(variable) === "http.port" ? !value.includes("://") : !FOR_OTHERS.some((pattern) => pattern.test(variable))

const variablesIn = (environment: Environment): Array<readonly [variable: string, value: string]> =>
  Object.entries(environment).map(([variable, value = ""]) => [variable, value] as const)
    .filter(([variable, value]) => /^KAFKA_\w+$/.test(variable) && isOurs(variable, value))

export const readEnvironment = Effect.fnUntraced(function*(
  environment: Environment
): Effect.fn.Return<Overrides, SettingError> {
  const settings: Record<string, string> = {}
  for (const [variable, value] of variablesIn(environment)) {
    const key = toKey(variable)
    if (isKnownKey(key)) {
      settings[key] = value
      continue
    }
    // Applications keep variables of their own under this prefix, so only a near miss is taken for a mistake.
    const nearest = withListenerJoined(key) ?? nearestKey(key)
    if (nearest !== undefined) {
      return yield* new SettingError({ message: `Unknown setting ${variable}: did you mean ${toVariable(nearest)}?` })
    }
  }
  return settings
})

/** Apart from the reading, since the settings say how to log. */
export const logIgnoredVariables = (environment: Environment): Effect.Effect<void> => {
  const ignored = variablesIn(environment).map(([variable]) => variable).filter((name) => !isKnownKey(toKey(name)))
  if (ignored.length === 0) return Effect.void
  return Effect.logInfo(`These variables name no setting, and are ignored: ${ignored.toSorted().join(", ")}`)
}
