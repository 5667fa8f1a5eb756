/** The program's environment. It is the broker's alone, so every misspelt variable is refused. */
import * as Effect from "effect/Effect"
import type { Overrides } from "../schema/CatalogChange.ts"
import { SettingError } from "../schema/settings/SettingError.ts"
import { type Environment, ignoredIn, misspellingsIn, settingsIn } from "../schema/settings/variables.ts"

export type { Environment }

export const readEnvironment = (environment: Environment): Effect.Effect<Overrides, SettingError> => {
  const mistake = misspellingsIn(environment).at(0)
  return mistake === undefined
    ? Effect.succeed(settingsIn(environment))
    : Effect.fail(new SettingError({ message: `Unknown setting ${mistake.variable}: did you mean ${mistake.meant}?` }))
}

/** Apart from the reading, since the settings say how to log. */
export const logIgnoredVariables = (environment: Environment): Effect.Effect<void> => {
  const ignored = ignoredIn(environment)
  if (ignored.length === 0) return Effect.void
  return Effect.logInfo(`These variables name no setting, and are ignored: ${ignored.toSorted().join(", ")}`)
}
