/** AlterConfigs 0–2. What the request leaves out returns to its default. */
import * as Effect from "effect/Effect"
import { alterEach, type Entry, onSettings, resources, valueOf } from "../requests/configs.ts"
import { define } from "../requests/Definition.ts"
import { each } from "../requests/refuse.ts"
import type { Overrides } from "../schema/CatalogChange.ts"
import { AlterConfigs } from "../schema/messages/cluster.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import { parked } from "../services/Router.ts"

const replaceAll = (entries: ReadonlyArray<Entry>): Effect.Effect<Overrides, Refusal> =>
  Effect.forEach(entries, (entry) => Effect.map(valueOf(entry), (value) => [entry.name, value] as const)).pipe(
    Effect.map((pairs) => Object.fromEntries(pairs))
  )

export default define(AlterConfigs, {
  guard: onSettings("AlterConfigs"),
  refuse: ({ resources }, errorCode) => ({ responses: each(resources, { errorCode }) }),
  isAdministrative: true,
  serve: Effect.map(
    resources,
    (findResource) => (request) => Effect.succeed(parked(alterEach(findResource, request, replaceAll)))
  )
})
