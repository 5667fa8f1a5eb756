/** DescribeAcls 1–3. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { gathering } from "../requests/repeats.ts"
import { mapping } from "../runtime/Steps.ts"
import { inTurns } from "../runtime/turns.ts"
import { DescribeAcls } from "../schema/messages/security.ts"
import { ACLS_ARE_OFF, matcherOf, toWire } from "../security/wireAcls.ts"
import { Authorizer } from "../services/access.ts"

export default define(DescribeAcls, {
  guard: onCluster("Describe"),
  refuse: (_, errorCode) => ({ errorCode }),
  isAdministrative: true,
  serve: Authorizer.useSync((authorizer) => Effect.fnUntraced(function*(filter) {
    if (!authorizer.isOn) return ACLS_ARE_OFF
    const fits = matcherOf(filter)
    if (Result.isFailure(fits)) return fits.failure
    const found = yield* inTurns(mapping([...authorizer.acls()].filter(fits.success), toWire))
    const byPattern = yield* inTurns(
      gathering(found, (acl) => `${acl.resourceType} ${acl.patternType} ${acl.resourceName}`)
    )
    return { resources: yield* inTurns(mapping(byPattern.values(), (acls) => ({ ...acls[0], acls }))) }
  }))
})
