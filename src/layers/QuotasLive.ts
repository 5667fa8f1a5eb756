/** Quotas that are kept in the Catalog. Use is counted by each broker for itself, in memory. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { monotonicMs } from "../runtime/time.ts"
import { type Quota, removal, storedQuota } from "../schema/access.ts"
import { isBroker } from "../schema/credentials.ts"
import { ErrorCode, refusal } from "../schema/wire/ErrorCode.ts"
import { catalogView } from "../security/catalogView.ts"
import { QuotaIndex, QuotaUsage } from "../security/state/quotas.ts"
import { type QuotaEdit, Quotas, QUOTAS_MAX } from "../services/access.ts"
import type { Catalog } from "../services/Catalog.ts"

/** A hundred percent is all of one Handler's time. */
const MS_PER_SECOND_PER_PERCENT = 10
const TOO_MANY = refusal(ErrorCode.PolicyViolation, `The broker keeps quotas for ${QUOTAS_MAX} entities at most`)

const make = Effect.gen(function*() {
  const clock = yield* Clock.Clock
  const index = new QuotaIndex()
  const usage = new QuotaUsage()
  const { change, entries } = yield* catalogView(storedQuota, index)

  const edited = (edits: ReadonlyArray<QuotaEdit>): ReadonlyMap<string, Quota> => {
    const quotas = new Map<string, Quota>()
    for (const { entity, values: changed } of edits) {
      const resource = storedQuota.resourceOf({ entity, values: {} })
      const values = { ...(quotas.get(resource) ?? entries.get(resource))?.values }
      for (const [key, value] of changed) {
        if (value === null) delete values[key]
        else values[key] = value
      }
      quotas.set(resource, { entity, values })
    }
    return quotas
  }

  return Quotas.of({
    all: entries,
    meterOf: (key, principal, clientId) => {
      const limit = index.limitOf(key, principal.slice(principal.indexOf(":") + 1), clientId)
      if (limit === undefined || isBroker(principal)) return undefined
      const perSecond = key === "request_percentage" ? limit.value * MS_PER_SECOND_PER_PERCENT : limit.value
      return { perSecond, charge: (amount) => usage.charge(limit.account, amount, perSecond, monotonicMs(clock)) }
    },
    edit: (edits, { validateOnly = false }) =>
      change(() => {
        let count = entries.size
        const changes = [...edited(edits)].flatMap(([resource, quota]) => {
          const [had, has] = [entries.has(resource), Object.keys(quota.values).length > 0]
          count += Number(has) - Number(had)
          if (has) return storedQuota.put(quota)
          return had ? removal(resource) : []
        })
        return count > QUOTAS_MAX ? Result.fail(TOO_MANY) : Result.succeed(validateOnly ? [] : changes)
      }).pipe(Effect.withSpan("Quotas.edit", { attributes: { count: edits.length, validateOnly } }))
  })
})

export const QuotasLive: Layer.Layer<Quotas, never, Catalog> = Layer.effect(Quotas, make)
