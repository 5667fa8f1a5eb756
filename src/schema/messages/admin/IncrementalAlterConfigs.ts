/** Changes some overrides of topics and brokers, and leaves the rest. */
import { api } from "../../wire/Api.ts"
import { array, boolean, int8, string } from "../../wire/types.ts"
import { alterConfigsResponse } from "./AlterConfigs.ts"

export const ConfigOperation = { Set: 0, Delete: 1, Append: 2, Subtract: 3 } as const

export const IncrementalAlterConfigs = api({
  name: "IncrementalAlterConfigs",
  key: 44,
  versions: [0, 1],
  flexibleSince: 1,
  request: {
    resources: array({
      resourceType: int8,
      resourceName: string,
      configs: array({ name: string, configOperation: int8, value: string.nullable() })
    }),
    validateOnly: boolean.or(false)
  },
  response: alterConfigsResponse
})
