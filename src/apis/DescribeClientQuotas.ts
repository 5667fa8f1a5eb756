/** DescribeClientQuotas 0–1. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { ENTITY_TYPES, type Quota } from "../schema/access.ts"
import { DescribeClientQuotas, MatchType } from "../schema/messages/security.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { Quotas } from "../services/access.ts"

type Request = RequestOf<typeof DescribeClientQuotas>
type Component = Request["components"][number]

/** Kafka has quotas on addresses too. A client may ask for those, and finds none. */
const ADDRESS = "ip"

const isWellFormed = ({ match, matchType }: Component): boolean =>
  matchType === MatchType.Exact
    ? match !== null
    : (matchType === MatchType.Default || matchType === MatchType.Any) && match === null

const objectionTo = (components: Request["components"]): Refusal | undefined => {
  const types = new Set(components.map(({ entityType }) => entityType))
  if (types.size < components.length || types.has("") || (types.has(ADDRESS) && types.size > 1)) {
    return refusal(ErrorCode.InvalidRequest, `A filter names each entity type once at most, and ${ADDRESS} only alone`)
  }
  if (![...types].every((type) => [...ENTITY_TYPES, ADDRESS].includes(type))) {
    return refusal(ErrorCode.UnsupportedVersion, "Quotas are by user and client-id only")
  }
  if (components.every(isWellFormed)) return undefined
  return refusal(ErrorCode.InvalidRequest, "An exact match needs a name, and no other match may have one")
}

const fits = ({ components, strict }: Request, entity: Readonly<Record<string, string | null>>): boolean =>
  (!strict || Object.keys(entity).length === components.length)
  && components.every(({ entityType, match, matchType }) =>
    entityType in entity && (matchType === MatchType.Any || entity[entityType] === match)
  )

const described = ({ entity, values }: Quota) => ({
  entity: Object.entries(entity).map(([entityType, entityName]) => ({ entityType, entityName })),
  values: Object.entries(values).map(([key, value]) => ({ key, value }))
})

export default define(DescribeClientQuotas, {
  guard: onCluster("DescribeConfigs"),
  refuse: (_, errorCode) => ({ errorCode }),
  isAdministrative: true,
  serve: Quotas.useSync((quotas) => (request) =>
    Effect.succeed(
      objectionTo(request.components)
        ?? { entries: [...quotas.all.values()].filter(({ entity }) => fits(request, entity)).map(described) }
    )
  )
})
