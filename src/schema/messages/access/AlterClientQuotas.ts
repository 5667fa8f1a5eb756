/** Sets and removes quotas. */
import { api } from "../../wire/Api.ts"
import { array, boolean, float64, int16, int32, string } from "../../wire/types.ts"

/** A null name is the default for its type. */
export const entity = array({ entityType: string, entityName: string.nullable() })

export const AlterClientQuotas = api({
  name: "AlterClientQuotas",
  key: 49,
  versions: [0, 1],
  flexibleSince: 1,
  request: {
    entries: array({ entity, ops: array({ key: string, value: float64.or(0), remove: boolean.or(false) }) }),
    validateOnly: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    entries: array({ errorCode: int16.or(0), errorMessage: string.nullable().or(null), entity })
  }
})
