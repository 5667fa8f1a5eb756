/** Who may run and inspect transactions. */
import * as Effect from "effect/Effect"
import { joined } from "../../requests/errorAnswers.ts"
import { amendInTurns, DENIED, type Guard, guard } from "../../requests/Guard.ts"
import {
  AddOffsetsToTxn,
  AddPartitionsToTxn,
  BETWEEN_BROKERS_SINCE,
  DescribeTransactions,
  EndTxn,
  ListTransactions,
  TxnOffsetCommit,
  WriteTxnMarkers
} from "../../schema/messages/transactions.ts"
import { ErrorCode } from "../../schema/wire/ErrorCode.ts"

const addPartitions = guard(AddPartitionsToTxn, (request, gate) => {
  const { rights } = gate
  if (gate.call.version >= BETWEEN_BROKERS_SINCE) {
    return rights.may("ClusterAction", "Cluster") ? gate.pass(request) : Effect.succeed({ errorCode: DENIED.Cluster })
  }
  if (!rights.may("Write", "TransactionalId", request.transactionalId)) {
    return gate.refuse(request, DENIED.TransactionalId)
  }
  return Effect.flatMap(
    gate.sift(request.topics, (topic) => gate.mayOnTopic("Write", topic)),
    ({ allowed, denied }) => {
      if (denied.length === 0) return gate.pass(request)
      // They are added all together or not at all.
      return Effect.succeed(joined(
        gate.refusal({ ...request, topics: allowed }, ErrorCode.OperationNotAttempted),
        gate.refusal({ ...request, topics: denied }, DENIED.Topic)
      ))
    }
  )
})

export const transactionGuards: ReadonlyArray<Guard> = [
  addPartitions,

  guard(AddOffsetsToTxn, (request, gate) => {
    const { groupId, transactionalId } = request
    if (!gate.rights.may("Write", "TransactionalId", transactionalId)) {
      return gate.refuse(request, DENIED.TransactionalId)
    }
    return gate.rights.may("Read", "Group", groupId) ? gate.pass(request) : gate.refuse(request, DENIED.Group)
  }),

  guard(TxnOffsetCommit, (request, gate) => {
    const { groupId, transactionalId } = request
    if (!gate.rights.may("Write", "TransactionalId", transactionalId)) {
      return gate.refuse(request, DENIED.TransactionalId)
    }
    if (!gate.rights.may("Read", "Group", groupId)) return gate.refuse(request, DENIED.Group)
    return gate.passAllowed(request, "topics", DENIED.Topic, (topic) => gate.mayOnTopic("Read", topic))
  }),

  guard(EndTxn, (request, gate) =>
    gate.rights.may("Write", "TransactionalId", request.transactionalId)
      ? gate.pass(request)
      : gate.refuse(request, DENIED.TransactionalId)),

  guard(
    WriteTxnMarkers,
    (request, gate) =>
      gate.rights.has("ClusterAction", "Cluster") || gate.rights.may("Alter", "Cluster")
        ? gate.pass(request)
        : gate.refuse(request, DENIED.Cluster)
  ),

  guard(DescribeTransactions, (request, gate) => {
    const isAllowed = (id: string): boolean => gate.rights.may("Describe", "TransactionalId", id)
    const verdict = gate.passAllowed(request, "transactionalIds", DENIED.TransactionalId, isAllowed)
    return amendInTurns(verdict, function*(body) {
      const transactions = []
      for (const each of body.transactions) {
        const topics = each.topics && (yield* gate.keeping(each.topics, ({ name }) => gate.sees(name)))
        transactions.push(topics === undefined ? each : { ...each, topics })
        yield 1
      }
      return { transactions }
    })
  }),

  guard(ListTransactions, (request, gate) =>
    amendInTurns(gate.pass(request), function*(body) {
      const transactions = yield* gate.keeping(
        body.transactions ?? [],
        ({ transactionalId }) => gate.rights.has("Describe", "TransactionalId", transactionalId)
      )
      return { ...body, transactions }
    }))
]
