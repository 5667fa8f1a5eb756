/** Lists the settings of topics and brokers, and where each value comes from. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, boolean, int16, int32, int8, string } from "../../wire/types.ts"

export const DescribeConfigs = api({
  name: "DescribeConfigs",
  key: 32,
  versions: [1, 4],
  flexibleSince: 4,
  request: {
    resources: array({
      resourceType: int8,
      resourceName: string,
      configurationKeys: arrayOf(string).nullable().or(null)
    }),
    includeSynonyms: boolean.or(false),
    includeDocumentation: boolean.since(3).or(false)
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({
      errorCode: int16.or(0),
      errorMessage: string.nullable().or(null),
      resourceType: int8,
      resourceName: string,
      configs: array({
        name: string,
        value: string.nullable(),
        readOnly: boolean,
        configSource: int8,
        isSensitive: boolean,
        synonyms: array({ name: string, value: string.nullable(), source: int8 }),
        configType: int8.since(3),
        documentation: string.nullable().since(3).or(null)
      })
    })
  }
})
