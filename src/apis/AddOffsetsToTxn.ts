/** AddOffsetsToTxn 0–4. It adds the group's partition of the offsets topic. */
import * as Effect from "effect/Effect"
import { define } from "../requests/Definition.ts"
import { DENIED } from "../requests/Guard.ts"
import { OFFSETS_TOPIC } from "../schema/internalTopics.ts"
import { AddOffsetsToTxn } from "../schema/messages/transactions.ts"
import { GroupCoordinator, TransactionCoordinator } from "../services/coordinators.ts"
import { parked } from "../services/Router.ts"
import { askToEnlist, codeFor, FENCED_SINCE } from "../transactions/ask.ts"

export default define(AddOffsetsToTxn, {
  guard: (request, gate) => {
    const { groupId, transactionalId } = request
    if (!gate.rights.may("Write", "TransactionalId", transactionalId)) {
      return gate.refuse(request, DENIED.TransactionalId)
    }
    return gate.rights.may("Read", "Group", groupId) ? gate.pass(request) : gate.refuse(request, DENIED.Group)
  },
  refuse: (_, errorCode) => ({ errorCode }),
  serve: Effect.gen(function*() {
    const [groups, coordinator] = yield* Effect.all([GroupCoordinator, TransactionCoordinator])
    return (request, { version }) =>
      groups.prepare.pipe(
        Effect.flatMap(() => {
          const index = groups.shardOf(request.groupId)
          const topics = [{ name: OFFSETS_TOPIC, partitions: [index] }]
          return Effect.map(
            askToEnlist(coordinator, { ...request, verifyOnly: false, topics }),
            (verdicts) => verdicts(OFFSETS_TOPIC, index)
          )
        }),
        Effect.catch(Effect.succeed),
        Effect.map((refused) => ({ errorCode: codeFor(refused, version >= FENCED_SINCE) })),
        (answer) => Effect.succeed(parked(answer))
      )
  })
})
