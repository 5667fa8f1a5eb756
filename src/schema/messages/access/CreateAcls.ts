/** Adds ACLs. The results are in the order of the request. */
import { api } from "../../wire/Api.ts"
import { array, int32 } from "../../wire/types.ts"
import { entry, outcome, pattern } from "./aclFields.ts"

export const CreateAcls = api({
  name: "CreateAcls",
  key: 30,
  versions: [1, 3],
  flexibleSince: 2,
  request: { creations: array({ ...pattern, ...entry }) },
  response: { throttleTimeMs: int32.or(0), results: array(outcome) }
})
