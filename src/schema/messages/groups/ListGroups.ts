/** Lists the groups that this broker coordinates. An empty filter lets everything through. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, string } from "../../wire/types.ts"

export const ListGroups = api({
  name: "ListGroups",
  key: 16,
  versions: [0, 5],
  flexibleSince: 3,
  request: {
    statesFilter: arrayOf(string).since(4).or([]),
    typesFilter: arrayOf(string).since(5).or([])
  },
  response: {
    throttleTimeMs: int32.since(1).or(0),
    errorCode: int16,
    groups: array({ groupId: string, protocolType: string, groupState: string.since(4), groupType: string.since(5) })
  }
})
