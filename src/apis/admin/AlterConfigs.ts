/** AlterConfigs 0-2. What the request leaves out returns to its default. */
import * as Effect from "effect/Effect"
import type { Overrides } from "../../schema/CatalogChange.ts"
import { AlterConfigs } from "../../schema/messages/admin/AlterConfigs.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { parked } from "../../services/network/Router.ts"
import { endpoint } from "../Endpoint.ts"
import { alterEach, type Entry, valueOf } from "./alteration.ts"
import { resources } from "./resources.ts"

const replaceAll = (entries: ReadonlyArray<Entry>): Effect.Effect<Overrides, Refusal> =>
  Effect.forEach(entries, (entry) => Effect.map(valueOf(entry), (value) => [entry.name, value] as const)).pipe(
    Effect.map((pairs) => Object.fromEntries(pairs))
  )

export const alterConfigs = endpoint(
  AlterConfigs,
  Effect.map(
    resources,
    (findResource) => (request) => Effect.succeed(parked(alterEach(findResource, request, replaceAll)))
  )
)
