/** AlterClientQuotas 0–1. Quotas on addresses and on `controller_mutation_rate` are refused, since none is enforced. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { CHANGE_COST, each, outcomeOf } from "../requests/refuse.ts"
import { inChunks } from "../runtime/Steps.ts"
import { forEachInTurns } from "../runtime/turns.ts"
import { type Entity, ENTITY_TYPES, QUOTA_KEYS, type QuotaKey, STORED_TEXT_LENGTH_MAX } from "../schema/access.ts"
import { AlterClientQuotas } from "../schema/messages/security.ts"
import type { RequestOf } from "../schema/wire/Api.ts"
import { ErrorCode, type Refusal, refusal } from "../schema/wire/ErrorCode.ts"
import { type QuotaEdit, Quotas, QUOTAS_MAX } from "../services/access.ts"

type Entry = RequestOf<typeof AlterClientQuotas>["entries"][number]

const ENTRIES_PER_COMMIT = 500

const invalid = (message: string) => Result.fail(refusal(ErrorCode.InvalidRequest, message))

const entityOf = (parts: Entry["entity"]): Result.Result<Entity, Refusal> => {
  const entity: Record<string, string | null> = {}
  for (const { entityName, entityType } of parts) {
    if (!ENTITY_TYPES.some((type) => type === entityType)) return invalid("Quotas are by user and client-id only")
    if (entityType in entity) return invalid(`The entity has ${entityType} twice`)
    if (entityName === "" || (entityName?.length ?? 0) > STORED_TEXT_LENGTH_MAX) {
      return invalid(`A ${entityType} has from 1 to ${STORED_TEXT_LENGTH_MAX} characters`)
    }
    entity[entityType] = entityName
  }
  return parts.length === 0 ? invalid("The entity is empty") : Result.succeed(entity)
}

const valuesOf = (ops: Entry["ops"]): Result.Result<QuotaEdit["values"], Refusal> => {
  const values = new Map<QuotaKey, number | null>()
  for (const { key: asked, remove, value } of ops) {
    const key = QUOTA_KEYS.find((known) => known === asked)
    // What cannot be set is gone already.
    if (key === undefined && remove) continue
    if (key === undefined) return invalid(`The quotas are ${QUOTA_KEYS.join(", ")}`)
    if (values.has(key)) return invalid(`${key} is given twice`)
    if (!remove && !(value > 0 && Number.isFinite(value))) return invalid(`${key} must be a number over 0`)
    if (!remove && key !== "request_percentage" && !Number.isInteger(value)) return invalid(`${key} must be whole`)
    values.set(key, remove ? null : value)
  }
  return Result.succeed(values)
}

export default define(AlterClientQuotas, {
  guard: onCluster("AlterConfigs"),
  refuse: ({ entries }, errorCode) => ({ entries: each(entries, { errorCode }) }),
  isAdministrative: true,
  serve: Quotas.useSync((quotas) => ({ entries, validateOnly }) => {
    if (entries.length > QUOTAS_MAX) {
      return Effect.succeed({
        entries: entries.map(({ entity }) => ({ entity, errorCode: ErrorCode.PolicyViolation }))
      })
    }
    const alterTogether = (some: ReadonlyArray<Entry>) => {
      const checked = some.map(({ entity, ops }) => Result.all({ entity: entityOf(entity), values: valuesOf(ops) }))
      const editing = quotas.edit(checked.filter(Result.isSuccess).map(({ success }) => success), { validateOnly })
      return Effect.map(
        outcomeOf(editing),
        (outcome) =>
          checked.map((each, at) => ({ ...Result.isSuccess(each) ? outcome : each.failure, entity: some[at].entity }))
      )
    }
    const cost = CHANGE_COST * Math.min(entries.length, ENTRIES_PER_COMMIT)
    return Effect.map(
      forEachInTurns(inChunks(entries, ENTRIES_PER_COMMIT), alterTogether, cost),
      (outcomes) => ({ entries: outcomes.flat() })
    )
  })
})
