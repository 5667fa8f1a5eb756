/** DescribeAcls 1-3. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { matcherOf, toWire } from "../../core/access/wireAcls.ts"
import { mapping } from "../../core/Steps.ts"
import { inTurns } from "../../fibers/turns.ts"
import { DescribeAcls } from "../../schema/messages/access/DescribeAcls.ts"
import { Authorizer } from "../../services/access/Authorizer.ts"
import { endpoint } from "../Endpoint.ts"
import { gathering } from "../repeats.ts"
import { ACLS_ARE_OFF } from "./aclRefusals.ts"

export const describeAcls = endpoint(
  DescribeAcls,
  Authorizer.useSync((authorizer) => Effect.fnUntraced(function*(filter) {
    if (!authorizer.isOn) return ACLS_ARE_OFF
    const fits = matcherOf(filter)
    if (Result.isFailure(fits)) return fits.failure
    const found = yield* inTurns(mapping([...authorizer.acls()].filter(fits.success), toWire))
    const byPattern = yield* inTurns(
      gathering(found, (acl) => `${acl.resourceType} ${acl.patternType} ${acl.resourceName}`)
    )
    return { resources: yield* inTurns(mapping(byPattern.values(), (acls) => ({ ...acls[0], acls }))) }
  }))
)
