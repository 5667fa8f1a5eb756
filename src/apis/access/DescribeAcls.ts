/** DescribeAcls 1-3. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { matcherOf, toWire } from "../../core/access/wireAcls.ts"
import { DescribeAcls } from "../../schema/messages/access/DescribeAcls.ts"
import { Authorizer } from "../../services/access/Authorizer.ts"
import { endpoint } from "../Endpoint.ts"
import { mentionsBy } from "../repeats.ts"
import { ACLS_ARE_OFF } from "./aclRefusals.ts"

export const describeAcls = endpoint(
  DescribeAcls,
  Authorizer.useSync((authorizer) => (filter) =>
    Effect.sync(() => {
      if (!authorizer.isOn) return ACLS_ARE_OFF
      const fits = matcherOf(filter)
      if (Result.isFailure(fits)) return fits.failure
      const byPattern = mentionsBy(
        [...authorizer.acls()].filter(fits.success).map(toWire),
        (acl) => `${acl.resourceType} ${acl.patternType} ${acl.resourceName}`
      )
      return { resources: Array.from(byPattern.values(), (acls) => ({ ...acls[0], acls })) }
    })
  )
)
