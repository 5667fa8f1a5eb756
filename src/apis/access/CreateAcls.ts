/** CreateAcls 1-3. The valid ACLs of a request are stored together. Unlike Kafka, it refuses a host's name. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { fromWire } from "../../core/access/wireAcls.ts"
import { CreateAcls } from "../../schema/messages/access/CreateAcls.ts"
import { Authorizer } from "../../services/access/Authorizer.ts"
import { parked } from "../../services/network/Router.ts"
import { outcomeOf } from "../admin/outcome.ts"
import { endpoint } from "../Endpoint.ts"
import { objectionTo } from "./aclRefusals.ts"

export const createAcls = endpoint(
  CreateAcls,
  Authorizer.useSync((authorizer) => ({ creations }) => {
    const objection = objectionTo(authorizer.isOn, creations.length)
    if (objection !== undefined) return Effect.succeed({ results: creations.map(() => objection) })
    const checked = creations.map(fromWire)
    const adding = authorizer.add(checked.filter(Result.isSuccess).map(({ success }) => success))
    return Effect.succeed(parked(Effect.map(outcomeOf(adding), (outcome) => ({
      results: checked.map((each) => Result.isSuccess(each) ? outcome : each.failure)
    }))))
  })
)
