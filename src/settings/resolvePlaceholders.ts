/** Resolves placeholders, once, where settings come in. Most settings have none, and never load the providers. */
import * as Effect from "effect/Effect"
import type { Overrides } from "../schema/CatalogChange.ts"
import { kindOfKey } from "../schema/settings/review.ts"
import { hasPlaceholder, type Kind, type Resolved, type SettingError } from "../schema/settings/Setting.ts"
import type { Environment } from "../schema/settings/variables.ts"

/** `kindOf` tells which settings are read: by default, a broker's. */
export const resolvePlaceholders = (
  given: Overrides,
  environment: Environment = process.env,
  kindOf: (key: string) => Kind<unknown> | undefined = kindOfKey
): Effect.Effect<Resolved, SettingError> =>
  "config.providers" in given || Object.values(given).some(hasPlaceholder)
    ? Effect.flatMap(
      Effect.promise(() => import("./configProviders.ts")),
      ({ resolveWithProviders }) => resolveWithProviders(given, environment, kindOf)
    )
    : Effect.succeed(given)
