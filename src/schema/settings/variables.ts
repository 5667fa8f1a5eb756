/** Settings as `KAFKA_*` variables, spelled as in Kafka's container image. */
import type { Overrides } from "../CatalogChange.ts"
import { isKnownKey, nearestKey } from "./review.ts"

export type Environment = Readonly<Record<string, string | undefined>>

export const PREFIX = "KAFKA_"
const SPELLING: Readonly<Record<string, string>> = { "___": "-", "__": "_", "_": "." }

/** What Kafka's start scripts read, and what Kubernetes sets for a service whose name starts with `kafka`. */
const FOR_OTHERS = [
  /^KAFKA_(HOME|VERSION|DEBUG|(JMX|LOG4J|TOOLS)_\w+|(\w+_)?OPTS)$/,
  /_(PORT|PORT_\d+_\w+|SERVICE_HOST|SERVICE_PORT_\w+)$/
]

const toKey = (variable: string): string =>
  variable.slice(PREFIX.length).toLowerCase().replaceAll(/_{1,3}/g, (underscores) => SPELLING[underscores])

export const toVariable = (key: string): string =>
  PREFIX + key.toUpperCase().replaceAll("_", "__").replaceAll("-", "___").replaceAll(".", "_")

/** Each underscore in a listener's name, as in SASL_SSL, must be doubled. That is easily missed. */
const withListenerJoined = (key: string): string | undefined => {
  const joined = key.replace(/^(listener\.name\.[^.]+)\./, "$1_")
  if (joined === key) return undefined
  return isKnownKey(joined) ? joined : withListenerJoined(joined)
}

/** Kubernetes would set KAFKA_HTTP_PORT too, but to a URL. */
const isOurs = (variable: string, value: string): boolean =>
  toKey(variable) === "http.port" ? !value.includes("://") : !FOR_OTHERS.some((pattern) => pattern.test(variable))

const variablesIn = (environment: Environment): Array<readonly [variable: string, value: string]> =>
  Object.entries(environment).map(([variable, value = ""]) => [variable, value] as const)
    .filter(([variable, value]) => /^KAFKA_\w+$/.test(variable) && isOurs(variable, value))

/** Applications keep variables of their own under this prefix, so only a near miss is taken for a mistake. */
export const misspellingsIn = (environment: Environment): ReadonlyArray<{ variable: string; meant: string }> =>
  variablesIn(environment).flatMap(([variable]) => {
    const key = toKey(variable)
    const meant = isKnownKey(key) ? undefined : withListenerJoined(key) ?? nearestKey(key)
    return meant === undefined ? [] : [{ variable, meant: toVariable(meant) }]
  })

export const settingsIn = (environment: Environment): Overrides =>
  Object.fromEntries(
    variablesIn(environment).map(([variable, value]) => [toKey(variable), value] as const).filter(([key]) =>
      isKnownKey(key)
    )
  )

export const ignoredIn = (environment: Environment): ReadonlyArray<string> =>
  variablesIn(environment).map(([variable]) => variable).filter((name) => !isKnownKey(toKey(name)))
