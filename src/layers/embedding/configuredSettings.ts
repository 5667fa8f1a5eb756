/** Reads each setting from the host's ConfigProvider, under the name that the program takes from its environment. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type { Overrides } from "../../schema/CatalogChange.ts"
import { brokerTable } from "../../schema/settings/brokerTable.ts"

export const configuredSettings = (prefix: string): Effect.Effect<Overrides, Config.ConfigError> =>
  Effect.map(
    Config.all(
      Record.map(
        brokerTable,
        (_, key) => Config.option(Config.String(`${prefix}_${key.toUpperCase().replaceAll(".", "_")}`))
      )
    ),
    Record.getSomes
  )
