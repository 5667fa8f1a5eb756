/** What AlterConfigs and IncrementalAlterConfigs share: each resource changes as a whole or not at all. */
import * as Effect from "effect/Effect"
import { inTurns, pace } from "../../fibers/turns.ts"
import type { Overrides } from "../../schema/CatalogChange.ts"
import type { alterConfigsResponse } from "../../schema/messages/admin/AlterConfigs.ts"
import type { Encodable } from "../../schema/wire/Field.ts"
import type { Refusal } from "../../schema/wire/Refusal.ts"
import { repeatsAmong } from "../repeats.ts"
import { CHANGE_COST, outcomeOf } from "./outcome.ts"
import { type FindResource, identityOf, invalidRequest, type Resource, type ResourceName } from "./resources.ts"

export interface Entry {
  readonly name: string
  readonly value: string | null
}

interface Alterations<E extends Entry> {
  readonly resources: ReadonlyArray<ResourceName & { readonly configs: ReadonlyArray<E> }>
  readonly validateOnly: boolean
}

export const valueOf = ({ name, value }: Entry): Effect.Effect<string, Refusal> =>
  value === null ? invalidRequest(`Null value not supported for : ${name}`) : Effect.succeed(value)

export const alterEach = Effect.fnUntraced(function*<E extends Entry>(
  findResource: FindResource,
  { resources, validateOnly }: Alterations<E>,
  decide: (entries: ReadonlyArray<E>, current: Overrides, resource: Resource) => Effect.Effect<Overrides, Refusal>
): Effect.fn.Return<Encodable<typeof alterConfigsResponse>> {
  const isRepeated = yield* inTurns(repeatsAmong(resources, identityOf))

  const alter = Effect.fnUntraced(function*(asked: typeof resources[number]) {
    const { configs } = asked
    if (isRepeated(asked)) yield* invalidRequest("Each resource must appear at most once.")
    if (new Set(configs.map(({ name }) => name)).size < configs.length) {
      yield* invalidRequest("Error due to duplicate config keys")
    }
    const resource = yield* findResource(asked)
    yield* resource.alter((current) => decide(configs, current, resource), { validateOnly })
  })

  const responses = []
  for (const asked of resources) {
    const { resourceName, resourceType } = asked
    yield* pace(CHANGE_COST + asked.configs.length)
    responses.push({ resourceType, resourceName, ...yield* outcomeOf(alter(asked)) })
  }
  return { responses }
})
