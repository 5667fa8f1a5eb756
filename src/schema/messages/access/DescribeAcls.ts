/** Lists the ACLs that fit a filter, by their pattern. */
import { api } from "../../wire/Api.ts"
import { array, int32 } from "../../wire/types.ts"
import { entry, filter, outcome, pattern } from "./aclFields.ts"

export const DescribeAcls = api({
  name: "DescribeAcls",
  key: 29,
  versions: [1, 3],
  flexibleSince: 2,
  request: filter,
  response: { throttleTimeMs: int32.or(0), ...outcome, resources: array({ ...pattern, acls: array(entry) }).or([]) }
})
