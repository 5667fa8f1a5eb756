/** Removes the ACLs that fit any of some filters. The results are in the order of the request. */
import { api } from "../../wire/Api.ts"
import { array, int32 } from "../../wire/types.ts"
import { entry, filter, outcome, pattern } from "./aclFields.ts"

export const DeleteAcls = api({
  name: "DeleteAcls",
  key: 31,
  versions: [1, 3],
  flexibleSince: 2,
  request: { filters: array(filter) },
  response: {
    throttleTimeMs: int32.or(0),
    results: array({ ...outcome, matchingAcls: array({ ...outcome, ...pattern, ...entry }).or([]) })
  }
})
