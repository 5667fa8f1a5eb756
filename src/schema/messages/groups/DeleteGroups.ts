/** Deletes empty groups, with their offsets. */
import { api } from "../../wire/Api.ts"
import { array, arrayOf, int16, int32, string } from "../../wire/types.ts"

export const DeleteGroups = api({
  name: "DeleteGroups",
  key: 42,
  versions: [0, 3],
  flexibleSince: 2,
  request: {
    groupIds: arrayOf(string)
  },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({ groupId: string, errorCode: int16, errorMessage: string.since(3).nullable().or(null) })
  }
})
