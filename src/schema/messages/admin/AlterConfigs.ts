/** Replaces all the overrides of topics and brokers. */
import { api } from "../../wire/Api.ts"
import { array, boolean, int16, int32, int8, string } from "../../wire/types.ts"

export const alterConfigsResponse = {
  throttleTimeMs: int32.or(0),
  responses: array({
    errorCode: int16.or(0),
    errorMessage: string.nullable().or(null),
    resourceType: int8,
    resourceName: string
  })
}

export const AlterConfigs = api({
  name: "AlterConfigs",
  key: 33,
  versions: [0, 2],
  flexibleSince: 2,
  request: {
    resources: array({
      resourceType: int8,
      resourceName: string,
      configs: array({ name: string, value: string.nullable() })
    }),
    validateOnly: boolean.or(false)
  },
  response: alterConfigsResponse
})
