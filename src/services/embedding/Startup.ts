import * as Context from "effect/Context"
import type { BrokerSettings } from "../../schema/settings/BrokerSettings.ts"

/** The settings that the broker starts with. Storage needs them before the Catalog can say what has changed since. */
export class Startup extends Context.Service<Startup, BrokerSettings>()("effect-broker/Startup") {}
