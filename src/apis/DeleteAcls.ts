/** DeleteAcls 1–3. What the valid filters of a request find is removed together. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { pace } from "../runtime/turns.ts"
import type { Acl } from "../schema/access.ts"
import { DeleteAcls } from "../schema/messages/security.ts"
import type { Refusal } from "../schema/wire/ErrorCode.ts"
import { type AclFilter, matcherOf, objectionTo, toWire } from "../security/wireAcls.ts"
import { Authorizer } from "../services/access.ts"
import { parked } from "../services/Router.ts"

export default define(DeleteAcls, {
  guard: onCluster("Alter"),
  refuse: ({ filters }, errorCode) => ({ results: filters.map(() => ({ errorCode })) }),
  isAdministrative: true,
  serve: Authorizer.useSync((authorizer) => {
    const withinLimits = (count: number): Effect.Effect<void, Refusal> => {
      const objection = objectionTo(authorizer.isOn, count)
      return objection === undefined ? Effect.void : Effect.fail(objection)
    }

    const deleteAll = Effect.fnUntraced(function*(filters: ReadonlyArray<AclFilter>) {
      yield* withinLimits(filters.length)
      const acls = [...authorizer.acls()]
      const doomed = new Set<Acl>()
      const results = []
      let matchCount = 0
      for (const filter of filters) {
        const found = Result.map(matcherOf(filter), (fits) => acls.filter(fits))
        if (Result.isFailure(found)) {
          results.push(found.failure)
          continue
        }
        yield* withinLimits(matchCount += found.success.length)
        for (const acl of found.success) doomed.add(acl)
        results.push({ matchingAcls: found.success.map(toWire) })
        // Each filter looks at every ACL.
        yield* pace(1 + acls.length / 20)
      }
      yield* authorizer.remove([...doomed])
      return { results }
    })

    return ({ filters }) =>
      Effect.succeed(
        parked(Effect.catch(deleteAll(filters), (why) => Effect.succeed({ results: filters.map(() => why) })))
      )
  })
})
