/** AlterConfigs 0-2. What the request leaves out returns to its default. */
import * as Effect from "effect/Effect"
import { alterEach, type Entry, resources, valueOf } from "../requests/configs.ts"
import { endpoint } from "../requests/Call.ts"
import type { Overrides } from "../schema/CatalogChange.ts"
import { AlterConfigs } from "../schema/messages/cluster.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import { parked } from "../services/Router.ts"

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
