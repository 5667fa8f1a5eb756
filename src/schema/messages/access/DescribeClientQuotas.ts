/** Lists the quotas whose entity fits every component. If strict, the entity may have no other part. */
import { api } from "../../wire/Api.ts"
import { array, boolean, float64, int16, int32, int8, string } from "../../wire/types.ts"
import { entity } from "./AlterClientQuotas.ts"

export const MatchType = { Exact: 0, Default: 1, Any: 2 } as const

export const DescribeClientQuotas = api({
  name: "DescribeClientQuotas",
  key: 48,
  versions: [0, 1],
  flexibleSince: 1,
  request: {
    components: array({ entityType: string, matchType: int8, match: string.nullable().or(null) }),
    strict: boolean.or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    entries: array({ entity, values: array({ key: string, value: float64 }) }).nullable().or(null)
  }
})
