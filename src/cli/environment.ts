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

export const readEnvironment = Effect.fnUntraced(function*(
  environment: Environment
): Effect.fn.Return<Overrides, SettingError> {
  const settings: Record<string, string> = {}
  const strangers: Array<string> = []
  for (const [variable, value = ""] of Object.entries(environment)) {
    if (!/^KAFKA_\w+$/.test(variable) || FOR_OTHERS.some((pattern) => pattern.test(variable))) continue
    const key = toKey(variable)
    if (isKnownKey(key)) {
      settings[key] = value
      continue
    }
    // Applications keep variables of their own under this prefix, so only a near miss is taken for a mistake.
    const nearest = nearestKey(key)
    if (nearest === undefined) strangers.push(variable)
    else {
      return yield* new SettingError({ message: `Unknown setting ${variable}: did you mean ${toVariable(nearest)}?` })
    }
  }
  if (strangers.length > 0) {
    yield* Effect.logInfo(`These variables name no setting, and are ignored: ${strangers.toSorted().join(", ")}`)
  }
  return settings
})
