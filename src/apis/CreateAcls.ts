/** CreateAcls 1–3. The valid ACLs of a request are stored together. Unlike Kafka, it refuses a host's name. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { define } from "../requests/Definition.ts"
import { onCluster } from "../requests/Guard.ts"
import { outcomeOf } from "../requests/refuse.ts"
import { CreateAcls } from "../schema/messages/security.ts"
import { fromWire, objectionTo } from "../security/wireAcls.ts"
import { Authorizer } from "../services/access.ts"
import { parked } from "../services/Router.ts"

export default define(CreateAcls, {
  guard: onCluster("Alter"),
  refuse: ({ creations }, errorCode) => ({ results: creations.map(() => ({ errorCode })) }),
  isAdministrative: true,
  serve: Authorizer.useSync((authorizer) => ({ creations }) => {
    const objection = objectionTo(authorizer.isOn, creations.length)
    if (objection !== undefined) return Effect.succeed({ results: creations.map(() => objection) })
    const checked = creations.map(fromWire)
    const adding = authorizer.add(checked.filter(Result.isSuccess).map(({ success }) => success))
    return Effect.succeed(parked(Effect.map(outcomeOf(adding), (outcome) => ({
      results: checked.map((each) => Result.isSuccess(each) ? outcome : each.failure)
    }))))
  })
})
