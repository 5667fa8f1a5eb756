/** Lists the things that have settings. Version 0 lists only subscriptions to client metrics. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, int8, string } from "../../wire/types.ts"

export const ListConfigResources = api({
  name: "ListConfigResources",
  key: 74,
  versions: [0, 1],
  flexibleSince: 0,
  request: { resourceTypes: arrayOf(int8).since(1) },
  response: {
    throttleTimeMs: int32.or(0),
    errorCode: int16.or(0),
    configResources: array({ resourceName: string, resourceType: int8.since(1) })
  }
})
